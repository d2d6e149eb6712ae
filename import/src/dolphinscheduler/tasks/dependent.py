"""A sensor for a DEPENDENT task, which asks Remora's API about other workflows' runs.

$DEPENDS_ON has one condition on each line. `any of` and `all of` join the lines that are indented
below them. `WORKFLOW[:TASK] FROM TO` holds if the newest run of each day from FROM to TO has
succeeded. With times in place of dates, it is each hour from FROM until TO.

The exit code is 0 if the conditions hold, 1 if they may yet, and 2 if a failed run rules that out.
With ON_FAILURE=wait, a failed run only keeps the task waiting.
"""

import json
import os
import sys
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

# In this order, the best of several states is the least.
MET, WAITING, FAILED = 0, 1, 2
TIMEOUT_SECONDS = 30


def get(path: str, **query: str) -> Any:
    url = f"{os.environ['API_URL'].rstrip('/')}/api/v1/{path}?{urllib.parse.urlencode(query)}"
    request = urllib.request.Request(url)
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['API_TOKEN']}")
    with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as reply:
        return json.load(reply)


def items(path: str, **query: str) -> Iterator[dict[str, Any]]:
    while True:
        page = get(path, **query)
        yield from page["items"]
        if page["next_cursor"] is None:
            return
        query["cursor"] = page["next_cursor"]


def moment(text: str) -> datetime:
    # A worker's Python may be older than 3.11, which is the first to read the Z.
    return datetime.fromisoformat(text.replace("Z", "+00:00"))  # noqa: FURB162


def state_of(run: dict[str, Any], task: str) -> int:
    state = run["state"]
    if task:
        tasks = get(f"runs/{run['id']}")["tasks"]
        state = next((it["state"] for it in tasks if it["name"] == task), "failed")
    if state == "succeeded":
        return MET
    return FAILED if state in ("failed", "cancelled", "skipped", "upstream_failed") else WAITING


def judge_period(name: str, start: str, end: str) -> int:
    workflow, _, task = name.partition(":")
    if "/" not in workflow:
        own = get(f"runs/{os.environ['REMORA_RUN_ID']}/summary")["workflow"]
        workflow = "".join(own.rpartition("/")[:2]) + workflow
    day, is_hours = timedelta(days=1), "T" in start
    step, key = (timedelta(hours=1), "scheduled_at") if is_hours else (day, "date")
    at, stop = moment(start), moment(end) + (timedelta() if is_hours else day)
    # The other workflow's dates may be those of another zone.
    runs = items("runs", workflow=workflow, date=f"{(at - day).date()}..{(stop + day).date()}")
    whole = [run for run in runs if run["parent"] is None and run["only_tasks"] is None]
    while at < stop:
        within = [run for run in whole if at <= moment(run[key]) < at + step]
        state = state_of(max(within, key=lambda run: run["id"]), task) if within else WAITING
        if state != MET:
            verb = "has failed" if state == FAILED else "has not succeeded"
            print(f"{name} {verb} for {at.isoformat() if is_hours else at.date()}", end="; ")
            return state
        at += step
    return MET


def judge(lines: list[str]) -> int:
    """Takes a line, and those that are indented below it."""
    line = lines.pop(0)
    if line.strip() not in ("any of", "all of"):
        return judge_period(*line.split())
    states, indent = [], line[: len(line) - len(line.lstrip())]
    while lines and lines[0].startswith(indent + " "):
        states.append(judge(lines))
    return min(states) if line.strip() == "any of" else max(states)


def main() -> int:
    try:
        state = judge(os.environ["DEPENDS_ON"].strip().splitlines())
    except urllib.error.HTTPError as error:
        print(f"{error.url} answered {error.code}: {error.read(500).decode(errors='replace')}")
        return WAITING if error.code >= 500 else FAILED
    except OSError as error:
        print(f"{os.environ['API_URL']} cannot be reached: {error}")
        return WAITING
    except (KeyError, TypeError, ValueError) as error:
        print(f"the conditions or the API's reply cannot be read: {error!r}")
        return FAILED
    print(("so it goes on", "so it waits", "so it cannot go on")[state])
    return WAITING if state == FAILED and os.environ.get("ON_FAILURE") == "wait" else state


if __name__ == "__main__":
    sys.exit(main())
