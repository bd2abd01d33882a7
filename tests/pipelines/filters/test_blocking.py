import gzip

import pandas as pd
import pytest

from herder.core.errors import UserError
from herder.core.inputs import find_file
from herder.pipelines.filters.lists import parse_domain, parse_url, read_entries, read_list

DOMAINS = ["bad.org", "xn--bcher-kva.de"]


def entries(tmp_path, name, content, parse=parse_domain):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [entry for _, entry in read_entries(find_file(str(tmp_path / name)), parse, "domain")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("domains", "bad.org\nbücher.de"),
        ("a.txt", "\ufeffOur block list\r\n\r\n# adult\r\n BAD.org  # since May\r\n*.Bücher.de.\r\n"),
        ("a.txt", "https://bad.org/, .bücher.de"),
        ("hosts", "127.0.0.1 localhost\n::1 ip6-localhost\n0.0.0.0 bad.org\t#ads\n0.0.0.0\tbücher.de"),
        ("a.txt", "[Adblock Plus 2.0]\n! Title: ads\n||bad.org^\n||bücher.de^"),
        ("a.csv", 'Blocked sites;;\nfound by;Domain;note\nann.lee;bad.org;"a;\nb"\n;;\nbo.chan;bücher.de;'),
        ("a.csv", "bad.org,adult\nbücher.de,spam"),
        ("a.jsonl", '{"n": 1, "Domain": "bad.org"}\n{"n": 2, "Domain": "bücher.de"}'),
        ("a.txt.gz", gzip.compress("bad.org\nbücher.de\n".encode())),
        ("a.csv", "1,bad.org\n2,bücher.de"),
        ("a.csv", "bad.org,domain\nbücher.de,domain"),
        ("a.csv", "bad.org,bücher.de"),
        ("a.csv", "url,domain\nhttp://x.org/a,bad.org\nhttp://x.org/b,bücher.de"),
        ("a.json", '["bad.org", "bücher.de"]'),
        ("a.json", '{"version": "v1.a", "adult": ["bad.org"], "spam": ["bücher.de"]}'),
        ("a.yaml", "domains:\n  - bad.org\n  - “bu\u0308cher.de\u200b”"),
        ("a.conf", '; note\naddress=/bad.org/0.0.0.0\nlocal-zone: "bücher.de." always_nxdomain'),
        ("a.txt", "1. *://*.bad.org/*\n2. domain:bücher.de"),
    ],
)
def test_lists_are_read_as_people_save_them(tmp_path, name, content):
    assert entries(tmp_path, name, content) == DOMAINS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("bad.org\nworse,org\n", "a.txt, line 2: 'worse' is not a domain"),
        ("bad.org/page\nworse.org\n", "a.txt, line 1: 'bad.org/page' is not a domain"),
        ("just some words\n", "a.txt lists no domain"),
        ("bad.org".encode("utf-16"), "a.txt, line 1: the text is not UTF-8"),
    ],
)
def test_a_bad_line_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        entries(tmp_path, "a.txt", content)


def test_only_adblocks_rules_for_whole_sites_are_taken(tmp_path):
    rules = ["[Adblock Plus 2.0]", ".ad.", "/banner/*", "||bad.org^$document", "||a.org^$third-party", "||b.org/ads/*"]
    (tmp_path / "a.txt").write_text("\n".join([*rules, "c.org##.ad", "@@||d.org^", "||bücher.de^"]))
    found = read_entries(find_file(str(tmp_path / "a.txt")), parse_domain, "domain", passed := [])
    assert [entry for _, entry in found] == DOMAINS
    assert passed == [f"line {number}" for number in (2, 3, 5, 6, 7, 8)]


def test_a_workbook_needs_no_header(tmp_path):
    pd.DataFrame({"n": [1, 2], "name": DOMAINS}).to_excel(tmp_path / "a.xlsx", header=False)
    assert entries(tmp_path, "a.xlsx", (tmp_path / "a.xlsx").read_bytes()) == DOMAINS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "# mild\ndarn\t3\na$$\nheck no  # rare\nf***\nb!tch"),
        ("a.txt", "darn, heck no, b!tch"),
        ("a.csv", "Our list;\nNote;Word\nmild;darn\n;heck no\nodd;b!tch"),
        ("a.csv", "1,darn,word\n2,heck no,phrase\n3,b!tch,word"),
        ("a.json", '[\n "darn",\n "heck no",\n "b!tch"\n]'),
    ],
)
def test_dirty_words_are_read_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert [word for _, word in read_list(find_file(str(tmp_path / name)))] == ["darn", "heck no", "b!tch"]


def test_a_url_keeps_its_commas(tmp_path):
    assert entries(tmp_path, "a.csv", "url\nhttps://a.org/1,2;3\n", parse_url) == ["a.org/1,2;3"]


def test_domains_block_their_subdomains_and_urls_their_page(build, sentences, tmp_path):
    (tmp_path / "domains").write_text("bad.org\nbücher.de\n.xxx\n@@||notbad.org^")
    (tmp_path / "urls").write_text("https://www.a.org/one/\na.org/users/*\na.org/users/ann*\nhttp://a.org/p?id=1\n")
    blocked = {
        "blocked_domain": ["http://bad.org", "https://u@WWW.Bad.org.:8080/x", "http://xn--bcher-kva.de/", "//a.xxx/"],
        "blocked_url": ["http://a.org/one#top", "https://a.org/users/bo", "https://a.org/p?utm_source=x&id=1"],
    }
    kept = ["https://notbad.org/", "https://bad.org.uk/", "https://a.org/bad.org", "https://a.org/one/two", ""]
    kept += ["https://a.org/p?id=2", "https://a.org/users2"]
    rows = [{"id": f"at {url}", "url": url, "text": sentences()} for own in (kept, *blocked.values()) for url in own]
    built = build(rows, {"corpus": {"block": {name: str(tmp_path / name) for name in ("domains", "urls")}}})
    assert built.reasons == {f"at {url}": reason for reason, urls in blocked.items() for url in urls}
    assert built.scores["at //a.xxx/"]["cause"] == "it is listed in domains, line 3"
    assert built.corpus.manifest["notices"] == [
        "domains: 1 rule(s) block no whole site, and are passed over. The first is at line 4."
    ]
