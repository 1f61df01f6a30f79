"""The dashboard in real Chromium, and `odolake serve`."""

import base64
import contextlib
import re
import shutil
import socket
import threading
from urllib.parse import quote, urlsplit

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from odolake_collector.web.app import create_app
from tests import parts
from tests.collector.harness import Fleet
from tests.collector.web.site import MARKUP, busy_site

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
TILES = "http://127.0.0.1:9/{z}/{x}/{y}.png"  # the browser's requests are answered by a test
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("chromium is not on PATH")
    flags = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--enable-unsafe-swiftshader",  # WebGL without a GPU
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


def start(spawn, home):
    server = spawn("odolake", "serve", "--port", 0, env={"ODOLAKE_HOME": str(home.folder)})
    parts.wait_until(lambda: server.output.count("\n") > 1 or not server.running)
    return server, re.search(r"http://127\.0\.0\.1:\d+/", server.output)[0]


@contextlib.contextmanager
def serving(home):
    server = uvicorn.Server(uvicorn.Config(create_app(home, TILES), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def visit(browser):
    """Opens a home's dashboard. Afterwards: no error, and no request to anything but our server."""
    problems, opened = [], contextlib.ExitStack()

    def open_page(home, token, width, scheme="light"):
        url = opened.enter_context(serving(home))
        context = browser.new_context(
            locale="en-GB",
            timezone_id="Asia/Tokyo",
            viewport={"width": width, "height": 700},
            color_scheme=scheme,
        )
        page = opened.enter_context(context).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda line: line.type == "error" and problems.append(line.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda request: check(request.url.removeprefix("blob:")))
        page.goto(f"{url}#token={token}" if token else url)
        return page

    def check(url):
        if urlsplit(url).hostname != "127.0.0.1":
            problems.append(url)

    with opened:
        yield open_page
    assert problems == []


def shows(page, title, *texts):
    expect(page.locator("h1")).to_contain_text(title)
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    assert not re.search("NaN|undefined|null|cannot be", page.locator("main").inner_text())
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def follow(page, name):
    page.get_by_role("link", name=name).first.press("Enter")


def drag(page, selector, from_share, to_share):
    page.locator(selector).hover()
    box = page.locator(selector).bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] * from_share, middle)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * to_share, middle, steps=3)
    page.mouse.up()


def test_every_page_fits_a_phone_under_the_coarse_policy(visit, tmp_path):
    site = busy_site(tmp_path / "home", "coarse")
    page = visit(site.home, site.token(), width=390, scheme="dark")
    shows(page, "Fleet", "van-l", "98%")
    assert page.locator("html").get_attribute("data-theme") == "dark"
    follow(page, "van-a")
    shows(page, "van-a", "P0171", "1.7 km")
    follow(page, "21:00")
    shows(page, "Trip", "Cells on the route", "P0171")
    page.evaluate("location.hash = '#/map?lat=48.01&lon=11&zoom=12'")
    shows(page, "Map", "resolution 8")
    for name, text in {"Signals": "302 samples", "Faults": "van-b", "Pipeline": "commit"}.items():
        follow(page, name)
        shows(page, name, text)


def test_every_page_and_control(visit, site, admin):
    page = visit(site.home, admin, width=1100)
    shows(page, "Fleet", "van-l", "98%")
    assert "odl_" not in page.url
    assert page.locator("html").get_attribute("data-theme") == "light"
    follow(page, "van-a")
    shows(page, "van-a", "P0171", "1.7 km")
    page.get_by_label("Switch to miles").click()
    shows(page, "van-a", "1.0 mi", "37 mph")
    with page.expect_download() as download:
        page.get_by_label("Download trips").click()
    assert len(download.value.path().read_text().splitlines()) == 3

    follow(page, "21:00")  # in the tenant's zone: neither UTC nor the browser's
    shows(page, "Trip", "Route", "P0171")
    expect(page.locator(".chart")).to_contain_text("21:01")
    dot = "document.querySelector('.map .canvas').data.at(-1).lat[0]"
    at_start = page.evaluate(dot)
    page.locator(".chart").hover()
    parts.wait_until(lambda: page.evaluate(dot) > at_start, "the map to follow the chart")

    follow(page, "Map")
    shows(page, "Map", "cells at H3 resolution")
    page.evaluate("location.hash = '#/map?lat=48.01&lon=11&zoom=12&from=2024-03-01'")
    shows(page, "Map", "resolution 9")
    page.get_by_label("Zoom out").click()
    page.get_by_label("Zoom out").click()
    shows(page, "Map", "resolution 7")
    page.get_by_role("button", name="Speed").click()
    shows(page, "Map", "Average speed", "resolution 7")

    drag(page, ".map", 0.5, 0.4)
    expect(page).not_to_have_url(re.compile(r"lon=11\.0000"))
    page.get_by_role("button", name="Routes").click()
    shows(page, "Map", "14 trips")

    follow(page, "Signals")
    shows(page, "Signals", "CAR.Speed", "302 samples")
    assert page.get_by_label("First day").input_value() == "2024-03-01"
    drag(page, ".nsewdrag", 0.5, 0.7)
    shows(page, "Signals", "No samples")  # the afternoon, between the two trips
    page.get_by_role("button", name="Zoom out").click()
    shows(page, "Signals", "302 samples")
    page.get_by_label("Find a signal").fill("onerror")
    page.locator(".list a").click()
    shows(page, "Signals", f"{MARKUP}.{MARKUP}", "1 sample")
    expect(page.locator(".ytitle")).to_have_text(MARKUP)
    assert page.locator("main img, .chart a").count() == 0

    page.evaluate(f"location.hash = '#/faults?q={quote(MARKUP)}'")
    shows(page, "Faults", "None matches")
    follow(page, "Faults")
    shows(page, "Faults", "van-b", "P0171")
    follow(page, "Pipeline")
    shows(page, "Pipeline", "Broken seal", "commit")


def test_signing_in_empty_states_and_a_partners_streets(visit, site):
    page = visit(site.home, None, width=600)
    tiles = []

    def serve_tile(route):
        tiles.append(route.request.url)
        headers = {"Access-Control-Allow-Origin": "*", "Content-Type": "image/png"}
        route.fulfill(body=base64.b64decode(PIXEL), headers=headers)

    def sign_in(token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")

    page.context.route("http://127.0.0.1:9/**", serve_tile)
    sign_in(site.token("viewer", tenant="other"))
    shows(page, "Fleet", "odolake device add other")
    empty = {
        "Map": "No driving",
        "Signals": "No signals",
        "Faults": "No faults",
        "Pipeline": "No runs",
    }
    for name, text in empty.items():
        follow(page, name)
        shows(page, name, text)
    page.get_by_role("button", name="Sign out").click()
    sign_in(site.token("partner"))
    shows(page, "Map", "10 vehicles or more", "cells at H3 resolution 8")
    assert page.locator("nav a").all_inner_texts() == ["Map", "Faults"]
    assert tiles == []
    page.get_by_role("button", name="Streets").click()
    parts.wait_until(lambda: page.evaluate("true") and tiles, "a tile to be asked for")


def test_only_the_first_start_prints_a_link(spawn, tmp_path):
    fleet = Fleet.at(tmp_path, devices=())
    server, url = start(spawn, fleet.home)
    token = re.search(r"/#token=(\S+)", server.output)[1]
    with httpx.Client(trust_env=False, headers={"Authorization": f"Bearer {token}"}) as client:
        assert client.get(f"{url}api/v1/session").json()["role"] == "admin"
    assert "choose another --port" in fleet.run("serve", "--port", urlsplit(url).port, fails=True)
    assert "--host is empty" in fleet.run("serve", "--host", "", fails=True)
    assert "--tiles needs" in fleet.run("serve", "--tiles", "nonsense", fails=True)
    assert "PEM" in fleet.run("serve", "--tls", fleet.dbc_path, fleet.dbc_path, fails=True)
    fleet.run("token", "revoke", "acme", token)
    again, _ = start(spawn, fleet.home)
    assert "odl_" not in again.output
    assert "odolake token add acme" in again.output
