"""The checks that need no database."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from countroom.cli.options import Chain, Csv, Json, config_path
from countroom.cli.output import emit, note, styled
from verifier.errors import InputError

if TYPE_CHECKING:
    from countroom.bets.trial import Trial
    from countroom.bets.verify import Report

app = typer.Typer()
Strict = Annotated[bool, typer.Option("--strict", help="Exit with 2 unless every bet is verified or refunded.")]


@app.command()
def verify(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Logs as JSON or CSV, or - for standard input.")],
    game: Annotated[
        str | None, typer.Option("--game", metavar="GAME", help="FILE is a table of this game's bets: roobet-mines.")
    ] = None,
    chain: Annotated[str | None, typer.Option(metavar="NAME", help="The chain that the logs are from.")] = None,
    strict: Strict = False,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Check a file of logs, or a table of bets, with no node and no database. Exits 1 on a discrepancy."""
    from countroom.reports.shapes import FINDING_COLUMNS

    try:
        report = _check_logs(context, file, chain) if game is None else _check_table(file, game, chain)
    except MemoryError:
        raise InputError("There is not enough memory for this file. Split it.") from None
    columns = [*FINDING_COLUMNS, "line"] if game else FINDING_COLUMNS
    emit(vars(report), lambda _: _show(report), json, csv, columns, report.findings)
    if csv:
        note(_summary(report))
    _exit(report, "Fetch a wider range of blocks, with every event.", is_strict=strict)


@app.command("try")
def try_(
    context: typer.Context,
    last: Annotated[
        int | None, typer.Option(min=1, metavar="BLOCKS", help="By default, as many as hold about 100 bets.")
    ] = None,
    rpc: Annotated[str | None, typer.Option(metavar="URL", help="Another chain's node, such as a local one.")] = None,
    chain: Chain = None,
    strict: Strict = False,
    json: Json = False,
) -> None:
    """Check recent bets against the rules, with no database, and show the working of the first that differ."""
    from countroom.bets.trial import moved_to, try_rules
    from countroom.config import Config

    config = Config(config_path(context), contracts_only=True, needs_nodes=not rpc)
    plans = [config.plan(chain)] if chain else list(config.plans.values())
    trial = try_rules([moved_to(rpc, plans)] if rpc else plans, last)
    emit(vars(trial), lambda _: _show_trial(trial), json)
    _exit(trial, "", is_strict=strict)
    if strict and trial.absent:
        raise InputError(f"Not every contract is deployed: there is none at {', '.join(trial.absent)}.")


def _exit(report: "Report", advice: str, *, is_strict: bool) -> None:
    if any(finding["kind"] != "admin" for finding in report.findings):
        raise typer.Exit(1)
    has_passed = report.bets["verified"] or report.bets["partial"]
    if not has_passed and (report.bets["unverifiable"] or not report.checked):
        why = "; ".join(report.unverifiable) or "none has both its placement and its end in these logs"
        raise InputError(f"No bet could be verified: {why}. {advice}".strip())
    short = {status: count for status, count in report.bets.items() if count and status not in ("verified", "refunded")}
    if is_strict and short:
        counts = ", ".join(f"{count:,} {status}" for status, count in short.items())
        raise InputError("\n".join([f"Not every bet is verified or refunded: {counts}.", *_reasons(report)]))


def _reasons(report: "Report") -> list[str]:
    unverifiable = [f"  {count:,} unverifiable, as {reason}" for reason, count in report.unverifiable.most_common()]
    return unverifiable + [f"  {count:,} with {reason}" for reason, count in report.unchecked.most_common()]


def _show_trial(trial: "Trial") -> None:
    from countroom.bets import views
    from countroom.bets.explain_view import explanation

    for working in trial.workings:
        explanation(working)
        print()
    shown = {finding["id"] for working in trial.workings for finding in working["findings"]}
    firsts = {(f["contract"], f["kind"]): f for f in reversed(trial.findings)}
    if others := [finding for finding in reversed(firsts.values()) if finding["id"] not in shown]:
        views.findings(others)
        print()
    if more := len(trial.findings) - len(shown) - len(others):
        print(f"--json lists {more:,} more findings like these.")
    print(
        ", ".join(f"Blocks {each['from_block']} to {each['to_block']} of {each['name']}" for each in trial.chains) + "."
    )
    for each in trial.chains:
        if each["calls_per_bet"] is not None:
            print(
                f"The evidence took {each['calls_per_bet']:g} calls a bet on {each['name']}. A long history takes less."
            )
    print(_summary(trial))


def _check_logs(context: typer.Context, file: Path, chain: str | None) -> "Report":
    from countroom.bets.verify import verify_logs
    from countroom.files.deployments import known_deployments
    from countroom.files.log_file import read_logs

    config = config_path(context) if context.obj or config_path(context).exists() else None
    known = known_deployments(config, chain)
    with read_logs(file) as logs:
        return verify_logs(logs, known, f"{config or 'the presets'}{f' for {chain}' if chain else ''}")


def _check_table(file: Path, game: str, chain: str | None) -> "Report":
    from countroom.bets.verify import verify_table
    from verifier.casinos import TABLE_GAMES

    if game not in TABLE_GAMES:
        raise InputError(
            f"--game is {game[:40]!r}, but tables are read only for {', '.join(TABLE_GAMES)}. Logs need no --game."
        )
    if chain:
        raise InputError(f"{game} is played on no chain. Leave out --chain.")
    return verify_table(file, game, TABLE_GAMES[game])


def _show(report: "Report") -> None:
    from countroom.bets import views

    for finding in report.findings:
        if "line" in finding:
            print(f"{styled(finding['severity'])}  {finding['kind']}  line {finding['line']}\n  {finding['message']}")
        else:
            views.findings([finding])
    print(f"\n{_summary(report)}" if report.findings else _summary(report))


def _summary(report: "Report") -> str:
    from countroom.cli.figures import bet_counts, check_counts

    verdict = f" Findings: {len(report.findings) or 'none'}." if report.checked or report.findings else ""
    lines = [f"{bet_counts(report.bets)}.{verdict}"]
    lines += [f"  {count:,} unverifiable, as {reason}" for reason, count in report.unverifiable.most_common()]
    if counts := check_counts(report.checks):
        lines += ["Checks:", *counts]
    lines += [f"  {count:,} with {reason}" for reason, count in report.unchecked.most_common()]
    if report.logs:
        lines.append(f"Logs: {report.logs:,} read, {report.ignored.total():,} ignored.")
        lines += [f"  {count:,} {reason}" for reason, count in report.ignored.most_common()]
    return "\n".join(lines + report.notes)
