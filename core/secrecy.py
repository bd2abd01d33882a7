"""Keep keys, tokens and passwords out of whatever is shown or stored."""

import os
import re

MASK = "***"
VARIABLE = re.compile(r"(^|_)(API_?KEY|KEY|KEY_ID|TOKEN|SECRET|PASSWORD|AUTH_STRING)$")
# A shorter value is a stand-in such as "none", which would be found in ordinary words.
SHORTEST = 8
# Elsewhere than on the web, a name alone is no secret: abfs://container@account.
LOGIN = re.compile(r"(?i)(?<=://)[^/\s:@]*:[^/\s]*@|(?:(?<=http://)|(?<=https://))[^/\s]*@")
SIGNED = re.compile(
    r"(?i)([?&][\w.-]{0,40}(?:sig|signature|token|key|keyid|secret|password|credential|auth)=)[^&\s'\"]+"
)


def scrub(text: str) -> str:
    """The text without the secrets of this process's environment, and without the logins and signatures of URLs."""
    held = {value.strip() for name, value in os.environ.items() if VARIABLE.search(name)}
    text = SIGNED.sub(rf"\1{MASK}", LOGIN.sub("", text))
    for secret in sorted((value for value in held if len(value) >= SHORTEST), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
