import traceback

import pytest

from herder.core.errors import UserError, plain_errors
from herder.core.secrecy import scrub


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://ann:hunter2@a.org/f.warc", "https://a.org/f.warc"),
        ("https://ghp_abc@a.org/f and sftp://ann:p@ss@host/w", "https://a.org/f and sftp://host/w"),
        ("'https://a.org/f?n=1&X-Amz-Signature=ab12&sig=c%3D'", "'https://a.org/f?n=1&X-Amz-Signature=***&sig=***'"),
        ("url: /v1/chat?api-key=abc (refused)", "url: /v1/chat?api-key=*** (refused)"),
        ("abfs://container@account/w, https://a.org/?id=7 and ann@a.org", None),
    ],
)
def test_a_url_loses_its_login_and_its_signature_and_no_more(text, shown):
    assert scrub(text) == str(UserError(text)) == (shown or text)


@pytest.mark.parametrize(
    "name",
    ["OPENAI_API_KEY", "HF_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "WANDB_API_KEY", "PREFECT_API_KEY"],
)
def test_an_unforeseen_error_keeps_its_traceback_and_loses_the_key(monkeypatch, name):
    monkeypatch.setenv(name, key := "k3y" * 4)
    with pytest.raises(RuntimeError) as caught, plain_errors():
        raise ValueError("refused") from KeyError(key)
    told = "".join(traceback.format_exception(caught.value))
    assert key not in told and "KeyError: '***'" in told and "ValueError: refused" in told


def test_any_other_error_passes_as_it_is(tmp_path):
    with pytest.raises(KeyError), plain_errors(tmp_path):
        raise KeyError("plain")
