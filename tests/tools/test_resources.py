"""Resources are looked after in the pages, and chosen runs get one command."""

import json

from clusters import Cluster
from playwright.sync_api import Page, expect

from support import wait_for


def click(page: Page, name: str, role: str = "button") -> None:
    page.locator("main").get_by_role(role, name=name, exact=True).click()


def fill(page: Page, **fields: str) -> None:
    for name, value in fields.items():
        page.locator(f'[name="{name}"], [name="with.{name}"]').fill(value)


def test_resources_are_added_tested_changed_and_deleted(page: Page, cluster: Cluster) -> None:
    (cluster.folder / "key").write_text("k" * 32)
    cluster.kill_master()
    cluster.master(f"--secret-key-file={cluster.folder / 'key'}")
    cluster.worker("w1")
    alert, definition = page.get_by_role("alert"), page.locator("#definition")

    def add(kind: str, **fields: str) -> None:
        page.goto(f"{cluster.url}/{kind}s")
        click(page, f"Add a {kind}", "link")
        fill(page, **fields)
        click(page, "Add")

    add("secret", name="no good", value="hunter2")
    expect(alert).to_contain_text("a name has only")
    assert "hunter2" not in page.content()
    add("secret", name="key", value="hunter2")
    expect(definition).to_contain_text("never shown")
    add("variable", name="base", value=cluster.url)
    add("variable", name="base", value="another")
    expect(alert).to_contain_text("exists already")
    add("calendar", name="office", years="1970..2100", holidays="2027-10-01..2027-10-07")
    fill(page, date="2027-10-04")
    click(page, "Test")
    expect(page.locator("#test")).to_contain_text("2027-10-04 is a day off")

    page.goto(f"{cluster.url}/resources/connection/new?type=sql&name=db&namespace=other")
    page.get_by_label("engine").select_option("postgres")
    fill(page, host="{{ vars.host }}", database="d", user="u", password="hunter2")
    click(page, "Add")
    expect(page.locator(".notice")).to_contain_text("stored as plain text")
    click(page, "Change", "link")
    assert "hunter2" not in page.content()
    fill(page, user="another")
    click(page, "Save")
    expect(definition).to_contain_text('password: "(hidden)" user: another')
    click(page, "Delete", "link")
    click(page, "Delete")
    expect(page.locator(".empty")).to_be_visible()

    page.goto(f"{cluster.url}/resources/connection/new")
    fill(page, name="web")
    page.get_by_label("Type").select_option("http")
    click(page, "Next")
    fill(page, base_url="{{ vars.base }}", headers="{Authorization: {secret: key}")
    click(page, "Add")
    expect(alert).to_be_visible()
    fill(page, headers="{Authorization: {secret: key}}")
    click(page, "Add")
    expect(definition).to_contain_text("headers: {Authorization: {secret: key}}")
    click(page, "Test")
    expect(page.locator("#test li")).to_contain_text("w1")

    page.goto(f"{cluster.url}/secrets")
    expect(page.locator("tbody")).to_contain_text("the connection web")
    click(page, "key", "link")
    click(page, "Delete", "link")
    expect(alert).to_contain_text("it is in use")
    expect(page.locator("main form button")).to_have_count(0)
    for path in ["connection/default/web", "secret/default/key"]:
        page.goto(f"{cluster.url}/resources/{path}/delete")
        click(page, "Delete")
        expect(page.locator(".empty")).to_be_visible()

    add("pool", name="few", slots="1")
    click(page, "Change", "link")
    cluster.remora("pool", "set", "few", "2")
    fill(page, slots="7")
    click(page, "Save")
    expect(alert).to_contain_text("admin has changed the pool few")
    expect(page.locator(".preview")).to_contain_text("slots: 2")
    click(page, "Replace it with mine")
    expect(definition).to_contain_text("slots: 7")


def test_every_holder_of_a_slot_can_be_reached(page: Page, cluster: Cluster) -> None:
    cluster.worker("w1", "--slots=7")
    cluster.remora("pool", "set", "few", "7")
    nap = {"run": "sleep 600", "pool": "few"}
    cluster.apply("job", {"tasks": {f"nap{number}": nap for number in range(7)}})
    cluster.remora("trigger", "job")
    for path in ["pools", "workers"]:
        page.goto(f"{cluster.url}/{path}")
        expect(page.locator("tbody")).to_contain_text("of run 1 · job")
        click(page, "and 2 more", "link")
        expect(page.locator("#holders li")).to_have_count(7)


def test_chosen_runs_get_a_command_only_as_they_were_shown(page: Page, cluster: Cluster) -> None:
    cluster.apply("job", {"tasks": {"nap": {"sleep": "1h"}}})
    runs = [cluster.remora("trigger", "job") for _ in range(3)]
    listed = page.locator(".preview li")

    def until(field: str, *values: object) -> None:
        wait_for(field, lambda: tuple(cluster.status(run)[field] for run in runs) == values)

    until("state", "running", "running", "running")
    page.goto(f"{cluster.url}/runs")
    for run in runs[:2]:
        page.get_by_label(f"Choose {run}").check()
    click(page, "Pause")
    click(page, "Pause 2 runs")
    until("state", "paused", "paused", "running")

    click(page, "Go back", "link")
    page.get_by_label("Choose all on this page").check()
    click(page, "Resume")
    expect(listed.last).to_contain_text("left out")
    click(page, "Resume 2 runs")
    until("state", "running", "running", "running")

    click(page, "Go back", "link")
    page.get_by_label("Choose all on this page").check()
    click(page, "Restart")
    cluster.remora("restart", runs[1])
    until("generation", 0, 1, 0)
    click(page, "Restart 3 runs")
    for _ in range(2):
        expect(page.locator(".preview h2")).to_have_text("Done for 2 of 3 runs")
        expect(listed.first).to_contain_text("run 2 of job")
        expect(listed.first).to_contain_text("refused")
        until("generation", 1, 1, 1)
        page.reload()
    until("generation", 1, 1, 1)


def test_chosen_runs_say_what_a_pause_holds_and_resume_a_paused_sub_workflow(
    page: Page, cluster: Cluster
) -> None:
    cluster.apply("part", {"tasks": {"bad": {"assert": "false"}, "nap": {"sleep": "1h"}}})
    cluster.apply("whole", {"tasks": {"call": {"workflow": "part"}}})
    parent, child = cluster.remora("trigger", "whole"), "2"

    def until(state: str) -> None:
        wait_for(state, lambda: {cluster.status(it)["state"] for it in (parent, child)} == {state})

    wait_for(
        "the sub-workflow", lambda: json.loads(cluster.remora("runs", "--workflow=part", "--json"))
    )
    wait_for(
        "its failure", lambda: "failed" in [it["state"] for it in cluster.status(child)["tasks"]]
    )
    for run in (child, parent):
        cluster.remora("pause", run)
    until("paused")

    page.goto(f"{cluster.url}/chosen-runs/retry?run.{child}=on")
    expect(page.locator(".preview li")).to_contain_text(f"until run {child} is resumed")
    page.goto(f"{cluster.url}/chosen-runs/resume?run.{parent}=on&run.{child}=on")
    click(page, "Resume 2 runs")
    until("running")
