"""The real server on loopback, through HTTP and through a browser."""

import asyncio
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import requests
from helpers import PLAIN, PLAIN_IN_GERMAN, SCRIPTS, is_close

from onmt_modular import ModularError, Translator
from onmt_modular.app.server.batcher import Batcher

LAW = "The Member States shall notify the Commission of the measures referred to in Article 4."


@pytest.fixture(scope="module")
def address():
    command = [SCRIPTS / "onmt_modular", "serve", "--port", "0", "--beam", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def ask(address, model, text):
    return requests.post(f"{address}/api/translate", json={"model": model, "text": text})


def test_it_listens_on_loopback_and_keeps_lines_apart(address):
    assert address.startswith("http://127.0.0.1:")
    reply = ask(address, "en-de/auto", f"{LAW}\n\n{LAW}").json()
    (expected,) = Translator("en-de/law", beam=1).translate([LAW])
    assert reply["translations"] == [expected, "", expected]
    first = reply["reviews"][0]
    assert (first["model"], first["flags"], first["match"]) == (reply["models"][0], [], None)
    assert len(reply["reviews"]) == 3 and 50 < first["score"] <= 100
    assert reply["models"][::2] == ["en-de/law"] * 2


def test_text_is_read_as_a_file_is(address):
    lines = [
        "The house\u2028is small.",
        "",
        " ",
        "Open {file} in C:\\Temp for Señor Dvořák </s> \uffe8",
        PLAIN,
    ]
    clean = ask(address, "en-de/base", lines).json()["translations"]
    assert clean[:3] == [clean[4], "", ""] and is_close(clean[4], PLAIN_IN_GERMAN)
    assert all(
        span in clean[3] for span in ("{file}", r"C:\Temp", "Señor Dvořák", "</s>", "\uffe8")
    )
    saved = "\ufeff" + "".join(f"{line}\r\n" for line in lines)

    def send(text, encoding):
        body = json.dumps({"model": "en-de/base", "text": text}, ensure_ascii=False)
        headers = {"Content-Type": "application/json"}
        return requests.post(f"{address}/api/translate", body.encode(encoding), headers=headers)

    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert send(saved, encoding).json()["translations"] == clean
    assert "not JSON in UTF-8" in send("Grüße", "latin-1").json()["detail"]
    assert "carriage return" in send("a\rb\r", "utf-8").json()["detail"]


def test_a_large_request_is_all_translated_in_turns(address):
    numbers = [str(1000 + n % 5) for n in range(250)]
    paragraph = " ".join(f"The house has {number} very small red windows." for number in numbers)
    links = [f"https://example.org/{n:0{n % 90}}" for n in range(3000)]
    *rest, found = ask(address, "en-de/base", [*links, paragraph]).json()["translations"]
    assert rest == links
    assert [word for word in found.replace(".", "").split() if word.isdigit()] == numbers


def test_concurrent_clients_each_get_their_own_reply(address):
    def client(number):
        model = ["en-de/base", "en-de/law"][number % 2]
        lines = [f"Open {{file{number}_{at}}} now." for at in range(1 + number % 3)]
        reply = ask(address, model, lines).json()
        pairs = zip(lines, reply["translations"], strict=True)
        return set(reply["models"]) == {model} and all(a.split()[1] in b for a, b in pairs)

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(client, range(48)))


def test_bad_requests_are_refused(address, checkpoint):
    url = f"{address}/api/translate"
    assert ask(address, str(checkpoint), "a path is not a model").status_code == 404
    assert "en-de/law" in ask(address, "en-de/lwa", "x").json()["detail"]
    assert ask(address, "en-de/base", 5).status_code == 422
    assert ask(address, "en-de/base", "x" * 1_000_001).status_code == 413
    assert requests.post(url, data=iter([b"x" * 600_000] * 2)).status_code == 413
    assert requests.post(url, data='{"model": "en-de/base", "text": "x"}').status_code == 415
    assert requests.get(address, headers={"Host": "other.invalid"}).status_code == 400


def test_waiting_requests_become_one_call_and_errors_reach_only_their_own():
    calls, release = [], threading.Event()

    def translate(lines, model):
        release.wait()
        calls.append((model, lines))
        if model == "bad":
            raise ModularError("no")
        return [line.upper() for line in lines]

    async def clients():
        batcher = Batcher(SimpleNamespace(review=translate), cores=1)
        asked = [(["a"], "x"), (["b"], "bad"), (["c", "d"], "x"), (["e"], "y")]
        replies = asyncio.gather(*(batcher.translate(*a) for a in asked), return_exceptions=True)
        await asyncio.sleep(0)
        release.set()
        return await replies

    first, failed, *others = asyncio.run(clients())
    assert [first, *others] == [["A"], ["C", "D"], ["E"]] and isinstance(failed, ModularError)
    assert calls == [("x", ["a", "c", "d"]), ("bad", ["b"]), ("y", ["e"])]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_page_shows_modules_side_by_side_and_text_as_text(address):
    from playwright.sync_api import expect, sync_playwright

    markup = "Click <b>here</b> <script>document.title='run'</script>"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        page.get_by_label("Text to translate").fill(f"{LAW}\n{markup}")
        page.get_by_label("en-de/law").check()
        page.get_by_role("button", name="Translate").click()
        headers = ["Source", "en-de/auto", "en-de/base", "en-de/law"]
        expect(page.locator("th")).to_have_text(headers, timeout=60_000)
        cells = page.locator("td").all_inner_texts()
        assert cells[1].splitlines() == [cells[3], "via en-de/law"]
        assert cells[3] == ask(address, "en-de/law", LAW).json()["translations"][0]
        assert cells[4] == markup and "<b>" in cells[6]
        assert page.locator("td b, td script").count() == 0 and page.title() == "onmt-modular"
