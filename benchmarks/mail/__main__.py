"""Measures the spam filter beside its peers, and rewrites docs/benchmarks/mail.md."""

import argparse
import shutil
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.mail import cases, filters
from benchmarks.mail.corpora import corpora
from benchmarks.tables import write_table

DOC = Path(__file__).parents[2] / "docs" / "benchmarks" / "mail.md"
SEEDS = range(3)


def runs(case, start, corpus, **more):
    return [case(start, corpus.for_seed(seed), seed, **more) for seed in SEEDS]


def means(found, *names):
    return [np.mean([each[name] for each in found]) for name in names]


def with_mean(rows, digits=2):
    """Format rows of a name and figures, and add a row of their means."""
    rows = [*rows, ["**mean**", *np.mean([row[1:] for row in rows], axis=0)]]
    return [[name, *(f"{figure:.{digits}f}" for figure in figures)] for name, *figures in rows]


def mistakes(mail):
    rows, played = [], partial(runs, cases.reports, users=cases.Users())
    for corpus in mail:
        ours, bogofilter, rspamd = (
            played(start, corpus)
            for start in (filters.billhook, filters.bogofilter, filters.rspamd)
        )
        pairs = zip(ours, bogofilter, strict=True)
        level = np.mean([cases.missed_at(mine["lost"], *peer["chances"]) for mine, peer in pairs])
        figures = (means(found, "lost", "missed") for found in (ours, rspamd, bogofilter))
        rows.append([corpus.name, *np.concatenate(list(figures)), level])
    header = [f"{who}: {what}" for who in ("billhook", "rspamd", "bogofilter") for what in LOSSES]
    return ["Mail", *header, "bogofilter: missed at our loss"], with_mean(rows)


def habits(mail):
    rows = []
    for name, users in cases.HABITS.items():
        found = [runs(cases.reports, filters.billhook, corpus, users=users) for corpus in mail]
        table = np.array([means(e, "lost", "lost early", "lost late", "missed") for e in found])
        rows.append([name, *(f"{e:.2f}" for e in (table[:, 0].max(), *table.mean(axis=0)))])
    return ["Users report", "Lost, worst file", "Lost", "First half", "Second half", "Missed"], rows


def wrong_reports(mail):
    found = {corpus.name: runs(cases.wrong_reports, filters.billhook, corpus) for corpus in mail}
    rows = [[name, *means(each, "before", "20", "50")] for name, each in found.items()]
    return ["Mail", "Lost before", "More after 20", "More after 50"], with_mean(rows)


def young(mail):
    found = [cases.young(filters.billhook, corpus.for_seed(0), 0) for corpus in mail]
    rows = [[load, *(f"{each[load]:.2f}" for each in found)] for load in found[0]]
    return ["Labels", *(corpus.name for corpus in mail)], rows


def folders(mail):
    found = {corpus.name: runs(cases.folders, filters.billhook, corpus) for corpus in mail}
    rows = [[name, *means(each, "shuffled", "good", "spam")] for name, each in found.items()]
    return ["Mail", "Shuffled", "Good mail first", "Spam first"], with_mean(rows)


def budget(mail):
    rows = []
    for share in (0.001, 0.01):
        for corpus in mail:
            flags = {"users": cases.Users(), "max_false_positives": share}
            found = runs(cases.reports, filters.billhook, corpus, **flags)
            best = np.mean([cases.missed_at(each["lost"], *each["chances"]) for each in found])
            figures = (f"{figure:.2f}" for figure in (*means(found, "lost", "missed"), best))
            rates = {each["reported rate"] for each in found}
            reported = ", ".join(sorted("unknown" if e is None else f"{e:.2%}" for e in rates))
            rows.append([f"{share:.1%}", corpus.name, *figures, reported])
    return ["Budget", "Mail", "Lost", "Missed", "Best fixed cut-off", "Reported rate"], rows


def every_label(mail):
    rows = []
    for corpus in mail:
        ours, peer = (
            cases.every_label(start, corpus.for_seed(0), 0)
            for start in (filters.billhook, filters.bogofilter)
        )
        rows.append([corpus.name, *ours.values(), *peer.values()])
    header = [f"{who}: {what}" for who in ("billhook", "bogofilter") for what in ours]
    return ["Mail", *header], with_mean(rows, digits=3)


def mailboxes(mail):
    found = cases.mailing_lists(filters.billhook, mail[-1].for_seed(0), 0)
    header = ["The list, for that user", "The list, for a neighbour", "More of their other mail"]
    return header, [[f"{figure:.1f}" for figure in found.values()]]


LOSSES = ("lost", "missed")
TABLES = {
    table.__name__: table
    for table in (mistakes, habits, wrong_reports, young, folders, budget, every_label, mailboxes)
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mail", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds text/ and mail/")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    arguments = parser.parse_args()
    if not (shutil.which("bogofilter") and shutil.which("rspamd")):
        raise SystemExit("install the peers first: sudo apt-get install bogofilter rspamd")
    mail = corpora(arguments.data)
    for name in arguments.only:
        write_table(DOC, name, *TABLES[name](mail))


if __name__ == "__main__":
    main()
