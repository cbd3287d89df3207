FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/countroom
RUN /opt/countroom/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
# The home folder holds data_dir and the programs that are fetched on first use. A new volume takes its owner.
RUN useradd --uid 10001 --create-home --home-dir /var/lib/countroom countroom
COPY --from=build /opt/countroom /opt/countroom
ENV PATH=/opt/countroom/bin:$PATH \
    COUNTROOM_CONFIG=/etc/countroom/countroom.toml
USER 10001
WORKDIR /var/lib/countroom
EXPOSE 8600
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8600/livez', timeout=5)"]
ENTRYPOINT ["countroom"]
CMD ["run"]
