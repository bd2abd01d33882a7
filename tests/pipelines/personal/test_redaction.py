import pyarrow as pa
import pytest

from herder.pipelines.extract import find_spans
from herder.pipelines.personal.findings import find_personal
from herder.pipelines.personal.patterns import KINDS
from herder.pipelines.personal.redaction import redact
from herder.pipelines.read.columns import SPANS
from herder.pipelines.text.cut import cut_lines

# Put together here, so that no scanner takes them for real ones.
AWS, GITHUB, BODY = "AKIA" + "IOSFODNN7EXAMPLE", "ghp_" + "a1B2" * 9, "MIIEowIBAAKCAQEA7x" * 3
PEM = "\n".join(["-----BEGIN RSA PRIVATE" + " KEY-----", BODY, BODY, "ab==", "-----END RSA PRIVATE" + " KEY-----"])
PERSONAL = {
    "EMAIL": ["ann.o'neil+x@mail.example.co.uk", "müller@büro.de", "ann [at] example (dot) org", "ANN@EXAMPLE.COM"],
    "PHONE": [
        "+1 415 555 0132", "(415) 555-0132", "415.555.0132", "1-800-555-0132", "415 555 0132", "+49 (0)30 1234567",
        "+442079460958", "020 7946 0958", "030/1234567", "03-1234-5678", "０３－１２３４－５６７８", "01 23 45 67 89",
        "(+34) 912 345 678", "+91 98765 43210", "0049 30 1234567",
    ],
    "IP_ADDRESS": ["8.8.8.8", "93.184.216.34", "2606:4700:4700::1111"],
    "KEY": [AWS, GITHUB, "sk-" + "proj-Ab1" * 5, "eyJhbGciOiJI.eyJzdWIiOiIx.SflKxwRJSMeKKF2", PEM],
}  # fmt: skip
HARMLESS = [
    "On 2021-03-04 at 10:30, or 01.02.2020 10:30, in 1914-1918 and 04/03/2021.",
    "ISBN 978-0-306-40615-7, ISBN 0-306-40615-2, order 123-456-7890 and 4111111111111111.",
    "Pi is 3.14159265358, and +1234567.89 or 1 000 000 000 or +10 000 000 or 0.123456789 or $1,234,567,890.",
    "At 192.168.1.1, 10.0.0.1, 127.0.0.1, 255.255.255.0, 203.0.113.5, 999.1.1.1, ::1 and 2001:db8::1.",
    "Version 1.2.3.4, v2.0.1.7, Chrome/120.0.0.0, pkg==4.8.12.0 and 1.3.6.1.4.1.\n3.2.1.4 Methods",
    "See icon@2x.png, git@github.com:a/b, react@18.2.0, @someone and sk-learn-is-a-library-for-python.",
    "```python\ny = a@b.shape + 415-555-0132\napi_key = os.environ.get_the_secret_key\ntoken = tokenizer_2_b(x)\n```",
    "100 200 300 4000 5000",
]


def cleaned(*texts, removed=None):
    batch = pa.table({"text": texts, "spans": pa.array([find_spans(text) for text in texts], SPANS)})
    batch = batch.append_column("findings", find_personal(batch)["findings"])
    return redact(cut_lines(batch, pa.array(removed or [[]] * len(texts), pa.list_(pa.int32()))), KINDS)[0]


@pytest.mark.parametrize("frame", ["É {}.", "{}", "連絡は{}まで", "<{}>\nand"])
def test_each_kind_is_replaced_whole(frame):
    texts = {frame.format(value): frame.format(f"<{kind}>") for kind, values in PERSONAL.items() for value in values}
    assert dict(zip(texts, cleaned(*texts)["text"].to_pylist(), strict=True)) == texts


def test_what_is_called_a_secret_or_a_number_is_replaced():
    texts = {
        "Tel. 912 345 678, fax: 9123456": "Tel. <PHONE>, fax: <PHONE>",
        'API_KEY = "9f8e7d6c5b4a39281706f5e4"': 'API_KEY = "<KEY>"',
        "postgres://admin:hunter22@localhost/x": "postgres://admin:<KEY>@localhost/x",
        '```\nsend(to="+14155550132")  # ann@example.com\n```': '```\nsend(to="<PHONE>")  # <EMAIL>\n```',
    }
    assert cleaned(*texts)["text"].to_pylist() == list(texts.values())


def test_dates_versions_and_code_are_left():
    assert cleaned(*HARMLESS)["text"].to_pylist() == HARMLESS


def test_spans_follow_the_text_and_a_key_goes_even_if_its_first_line_has():
    [row] = cleaned(f"a@b.org\nWrite to ann@example.com.\n{PEM}\nUse `f(x)` here", removed=[[0, 2]]).to_pylist()
    assert row["text"] == "Write to <EMAIL>.\n<KEY>\nUse `f(x)` here"
    assert [row["text"][span["start"] : span["end"]] for span in row["spans"]][-1] == "`f(x)`"
