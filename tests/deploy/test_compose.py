import json
import re
import shlex
import subprocess
from contextlib import closing

import httpx
import pytest
import yaml
from kafka import KafkaProducer

from billhook.daemon.settings import Settings, load_settings
from tests.deploy.stack import Stack, as_written, compose_services
from tests.faults.oracle import until
from tests.programs import ROOT, get_json, learned_at, needs

DEPLOY = ROOT / "deploy"
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/billhook.json").read_text())
GROUP = ("billhook-1", "billhook-2")


def read_yaml(path):
    return yaml.safe_load((DEPLOY / path).read_text())


@pytest.fixture(scope="module")
def services():
    """The stack with a budget, and two daemons of the profile with GDL turned on as well."""
    budget = {"BILLHOOK_MAX_FALSE_POSITIVES": "0.02"}
    group = compose_services("--profile", "group", BILLHOOK_SPECIALISTS="2", **budget)
    return compose_services(**budget) | {name: group[name] for name in GROUP}


@pytest.fixture(scope="module")
def stack(kafka_tools, services, installed, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack"), installed.variables) as stack:
        stack.start_prometheus(services["prometheus"])
        stack.start_kafka(services["kafka"])
        for name in ("feeder", "billhook", *GROUP):
            stack.start_billhook(name, services[name])
        wait_until_learned(stack, "spambase", 1)
        for name in ("billhook", GROUP[0]):
            give_rarer_panels_data(f"http://{stack.published(name)}")
        yield stack


def give_rarer_panels_data(url):
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        http.post("/v1/learn", content=b"not a record")
        until(lambda: http.post("/v1/challenge?tenant=generated-mail", json={"k": 5}).is_success)


def wait_until_learned(stack, tenant, count):
    """By the single daemon, and by whichever daemon of the group owns the tenant."""

    def has(name):
        return learned_at(f"http://{stack.published(name)}").get(tenant, 0) >= count

    until(lambda: has("billhook") and any(map(has, GROUP)), 120, stack.logs)


def query(stack, expression, job="billhook"):
    variables = {"$job": job, "$tenant": ".*", "$__rate_interval": "20s"}
    expression = re.sub(r"\$\w+", lambda match: variables[match[0]], expression)
    answer = get_json(f"http://{stack.published('prometheus')}/api/v1/query", query=expression)
    samples = answer["data"]["result"] if answer else []
    return [each for each in samples if each["value"][1] != "NaN"]


def test_images_are_pinned_ports_are_local_and_data_is_in_named_volumes():
    compose = as_written()
    for name, service in compose["services"].items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
        assert all(ports.startswith("127.0.0.1:") for ports in service.get("ports", ())), name
        assert "healthcheck" in service or "ports" not in service, name
        for volume in service.get("volumes", ()):
            source = volume.split(":")[0]
            if source not in compose["volumes"]:  # Under SELinux, only z makes a folder readable.
                assert (ROOT / source).is_dir() and volume.endswith(":ro,z")


def test_plain_up_starts_the_five_services():
    plain = {name for name, service in compose_services().items() if "profiles" not in service}
    assert plain == {"kafka", "billhook", "feeder", "prometheus", "grafana"}


def test_a_users_data_gets_the_plain_defaults():
    stacks, plain = load_settings({}, compose_services()["billhook"]["environment"]), Settings()
    assert (stacks.model, stacks.verdicts) == (plain.model, plain.verdicts)


def test_grafana_is_pointed_at_its_dashboard_and_at_prometheus():
    services = as_written()["services"]
    [source] = read_yaml("grafana/datasources/prometheus.yml")["datasources"]
    [provider] = read_yaml("grafana/providers/billhook.yml")["providers"]
    folder, grafana = provider["options"]["path"], services["grafana"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0].split(':')[-1]}"
    assert {panel["datasource"]["uid"] for panel in DASHBOARD["panels"]} == {source["uid"]}
    assert f"./deploy/grafana/dashboards:{folder}:ro,z" in grafana["volumes"]
    assert f"{folder}/billhook.json" in grafana["environment"].values()


def test_grafana_fetches_nothing_from_the_internet():
    variables = compose_services()["grafana"]["environment"]
    assert variables["GF_PLUGINS_PREINSTALL_DISABLED"] == "true"
    assert variables["GF_ANALYTICS_CHECK_FOR_UPDATES"] == "false"


def test_the_documented_way_down_reaches_every_service():
    page = (ROOT / "docs/compose.md").read_text()
    [flags] = set(re.findall(r"docker compose (.*?)down", page))
    assert compose_services(*flags.split()).keys() == as_written()["services"].keys()


def test_each_alert_fires_in_its_own_trouble():
    cases = ROOT / "tests/deploy/alerts_test.yml"
    subprocess.run([needs("promtool"), "test", "rules", cases], check=True)
    [group] = read_yaml("prometheus/alerts.yml")["groups"]
    tested = set(re.findall(r'alertname="(\w+)"', cases.read_text()))
    assert tested == {rule["alert"] for rule in group["rules"]}


@pytest.mark.parametrize("name", ["kafka", "billhook", *GROUP])
def test_health_checks_pass(stack, services, name):
    until(lambda: stack.run(name, services[name]["healthcheck"]["test"][1:]), 60, stack.logs)


def test_daemons_answer_to_the_names_that_prometheus_and_browsers_use(stack):
    def status(name, host):
        url = f"http://{stack.published(name)}/metrics"
        return httpx.get(url, headers={"Host": host}, trust_env=False).status_code

    targets = re.findall(r'"([\w-]+):(\d+)"', (DEPLOY / "prometheus/prometheus.yml").read_text())
    for name in ("billhook", *GROUP):
        assert status(name, f"{name}:{dict(targets)[name]}") == 200
        assert status(name, "localhost:8000") == 200
        assert status(name, "rebound.example.com:8000") == 403
        url, page = f"http://{stack.published(name)}/v1/learn", {"Origin": "http://other.example"}
        assert httpx.post(url, json={}, headers=page, trust_env=False).status_code == 403


def test_the_documented_command_streams_a_users_file(stack):
    [line] = re.findall(r"^docker compose run .*", (ROOT / "docs/compose.md").read_text(), re.M)
    words = shlex.split(line)
    command = ["billhook", *words[words.index("feeder") + 1 : words.index("<")]]
    rows = "subject,label\n" + "Lunch at noon?,ham\nYou have won,spam\n" * 10
    assert stack.run("feeder", command, input=rows.encode())
    wait_until_learned(stack, "default", 20)


def test_a_producer_on_the_host_is_learned_from(stack):
    with closing(KafkaProducer(bootstrap_servers=stack.published("kafka"))) as producer:
        producer.send("mail", b'{"tenant": "host", "x": 1, "label": "ham"}').get(30)
    wait_until_learned(stack, "host", 1)


@pytest.mark.parametrize(("job", "specialists"), [("billhook", "0"), ("billhook-group", "2")])
def test_every_grafana_panel_has_data(stack, job, specialists):
    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    queries += [each["expr"].removesuffix(" > 0") for each in DASHBOARD["annotations"]["list"]]
    for variable in DASHBOARD["templating"]["list"]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        queries.append(f"group by ({label}) ({series}) unless on ({label}) vector(0)")

    def empty():
        return [each for each in queries if not query(stack, each, job)]

    until(lambda: not empty(), 90, empty)
    [most] = query(stack, 'max(billhook_specialists{job="$job"})', job)
    assert most["value"][1] == specialists


def test_every_series_that_an_alert_reads_exists(stack):
    rules = (DEPLOY / "prometheus/alerts.yml").read_text()
    wanted = set(re.findall(r"billhook_\w+(?:{.*?})?", rules))
    assert len(wanted) > 5
    until(lambda: all(query(stack, series) for series in wanted), 30, lambda: wanted)
