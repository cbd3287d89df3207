"""For probes and Prometheus."""

from collections.abc import Iterator

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, PROCESS_COLLECTOR, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from countroom.bets.status import status
from countroom.on_call.health import age_seconds, problems
from countroom.server.api import OPERATOR
from countroom.server.context import Context, Ctx
from indexer.threads import in_background
from verifier.errors import ServiceError

_PROBE_SECONDS = 3

router = APIRouter(tags=["monitoring"])


@router.get("/livez")
async def livez() -> dict[str, str]:
    """The process is up."""
    return {"status": "ok"}


@router.get("/healthz", responses={503: {"description": "Faults could be missed. `reasons` says why."}})
def healthz(context: Ctx) -> JSONResponse:
    """Every chain is current and its bets are being verified."""

    def look() -> list[str]:
        with context.session() as session:
            return [problem.reason for problem in problems(session)]

    try:
        reasons = in_background(look).result(_PROBE_SECONDS)  # A database that hangs enforces no timeout.
    except TimeoutError:
        reasons = ["The database does not answer."]
    except ServiceError as error:
        reasons = [str(error)]
    return JSONResponse({"status": "failing" if reasons else "ok", "reasons": reasons}, 503 if reasons else 200)


@router.get("/metrics", dependencies=[OPERATOR], response_class=Response, responses={401: {}, 403: {}})
def metrics(context: Ctx) -> Response:
    """Returns the metrics in Prometheus's text format."""
    return Response(generate_latest(_Metrics(context)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _gauge(name: str, meaning: str, label: str, values: dict[str, float | None]) -> Metric:
    family = GaugeMetricFamily(f"countroom_{name}", meaning, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([key], value)
    return family


class _Metrics(Collector):
    def __init__(self, context: Context) -> None:
        self._context = context

    def collect(self) -> Iterator[Metric]:
        yield from PROCESS_COLLECTOR.collect()
        failures: dict[str, float | None] = {c.receiver.name: c.failures for c in self._context.couriers}
        yield _gauge("delivery_failures", "Failed attempts in a row to reach a receiver.", "receiver", failures)
        try:
            with self._context.session() as session, session.snapshot():
                report, chains, is_healthy = status(session), session.all_chains(), not problems(session)
        except ServiceError:
            report, chains, is_healthy = None, [], False
        yield GaugeMetricFamily("countroom_healthy", "1 if /healthz answers 200.", is_healthy)
        yield GaugeMetricFamily("countroom_database_up", "1 if the database answers.", report is not None)
        if report:
            for name in ("indexed_block", "final_block", "head_block"):
                yield _gauge(name, "A block number.", "chain", {c.name: getattr(c, name) for c in chains})
            ages = {chain.name: chain.indexed_time and age_seconds(chain) for chain in chains}
            yield _gauge("lag_seconds", "The age of the indexed block.", "chain", ages)
            yield _gauge("bets", "Bets by status.", "status", report["bets"])
            yield _gauge("findings", "Findings by severity.", "severity", report["findings"])
            yield _gauge("live_incidents", "Open and acknowledged incidents.", "severity", report["live_incidents"])
            calls = GaugeMetricFamily(
                "countroom_calls_per_day", "To the nodes, in the last day.", labels=["chain", "method"]
            )
            for chain in report["chains"]:
                for method, count in chain["calls_per_day"].items():
                    calls.add_metric([chain["name"], method], count)
            yield calls
            yield GaugeMetricFamily("countroom_rounds", "Rounds played.", report["rounds"])
