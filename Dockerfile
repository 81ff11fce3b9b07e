FROM python:3.14-slim-bookworm AS build
WORKDIR /src
RUN python -m venv /opt/billhook
# Dependencies have a layer of their own, so that a change to the code does not fetch them again.
COPY pyproject.toml requirements.txt ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > needed.txt \
    && /opt/billhook/bin/pip install --no-cache-dir --constraint requirements.txt --requirement needed.txt
COPY . .
RUN /opt/billhook/bin/pip install --no-cache-dir --constraint requirements.txt '.[avro]'

FROM python:3.14-slim-bookworm
# The base image has no bytecode and the daemon's user cannot write any, so each start and each
# health check would compile the standard library anew.
RUN python -c "import compileall, sysconfig; compileall.compile_dir(sysconfig.get_path('stdlib'), quiet=1)"
RUN useradd --uid 10001 --create-home billhook && install -d -o billhook /var/lib/billhook
COPY --from=build /opt/billhook /opt/billhook
ENV PATH=/opt/billhook/bin:$PATH NUMBA_CACHE_DIR=/home/billhook/kernels PYTHONUNBUFFERED=1
USER 10001
WORKDIR /var/lib/billhook
RUN ["python", "-c", "from billhook.core.warmup import compile_kernels; compile_kernels()"]
EXPOSE 8000
ENTRYPOINT ["billhook"]
# This starts only with a token or BILLHOOK_NO_AUTH=true: see docs/access.md.
CMD ["run", "--host", "0.0.0.0"]
