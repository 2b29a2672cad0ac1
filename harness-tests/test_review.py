"""A comment's way from the page to a real harness, and its fix's way back."""

import html
import re
import urllib.request

from checkout import eventually
from model import PATIENCE


def fetch(address, method="GET"):
    origin = "/".join(address.split("/")[:3])
    request = urllib.request.Request(address, method=method, headers={"Origin": origin})
    with urllib.request.urlopen(request, timeout=PATIENCE) as response:
        return html.unescape(response.read().decode())


def test_a_comment_from_the_page_reaches_the_model_and_its_fix_reaches_the_page(checkout, claude):
    alice = claude.run("alice")
    alice.do(claude.read("a.txt"))
    alice.do(claude.edit("a.txt", "line 5", "port = 80"))
    server = checkout.start("exec ortak ui --no-open")
    eventually("the page has an address", lambda: server.said().endswith("/\n"))
    page = server.said().strip()
    branch = f"{page}ship?branch=task/alice&open=a.txt"

    [link] = re.findall(r'<tr class="added".*?href="\./(.*?)"', fetch(branch))
    [confirmed] = re.findall(r'action="\./(.*?)"', fetch(page + link))
    assert "Told alice." in fetch(f"{page}{confirmed}&text=That+needs+root", "POST")

    told = alice.do(claude.shell("true"))
    assert "a.txt:5" in told and "> port = 80" in told and "That needs root" in told, told
    [number] = re.findall(r"ortak reply (\d+)", told)
    alice.do(claude.edit("a.txt", "port = 80", "port = 8080"))
    alice.do(claude.shell(f"ortak reply {number} 'It is 8080 now' --resolve"))
    alice.finish()
    assert re.search(r'port = 8080</td></tr><tr class="talk">.*resolved.*It is 8080 now', fetch(branch))
