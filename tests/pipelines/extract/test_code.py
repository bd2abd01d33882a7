import pytest

CODE = "def f(x):\n    if x < 1:\n\n        return x"
LINES = CODE.replace("<", "&lt;").split("\n")
HARD = [line.replace("    ", "&nbsp;" * 4) for line in LINES]
PRE = "\n".join(LINES)
CODE_DIVS = "\n".join(f"<div class=line><code>{line}</code></div>" if line else "<div>&nbsp;</div>" for line in HARD)
MARKUPS = {
    "pre": f"<pre>\n{PRE}\n</pre>",
    "highlighted": "<div class=highlight><pre><code>"
    + "\n".join(f"<span class=w>{line[:4]}</span><span class=k>{line[4:]}</span>" for line in LINES)
    + "</code></pre></div>",
    "pre with breaks": f"<pre>{'<br>'.join(LINES)}</pre>",
    "pre with a div a line": "<pre>"
    + "".join(f"<div><span>{line or '<br>'}</span></div>" for line in LINES)
    + "</pre>",
    "pre with a button": f"<pre><button>Copy</button><code>{PRE}</code></pre>",
    "numbers in each line": "<pre>"
    + "\n".join(f"<span class=lineno>{n} </span>{line}" for n, line in enumerate(LINES, 1))
    + "</pre>",
    "numbers in a cell": f"<table><tr><td><pre>1\n2\n3\n4</pre></td><td><pre>{PRE}</pre></td></tr></table>",
    "code with breaks": "<div><code>\n" + "<br />\n".join(HARD) + "\n</code></div>",
    "a div of code a line": f"<div class=CodeBlock>{CODE_DIVS}</div>",
    "a highlighter's table": "<div class=syntaxhighlighter><table><tr><td class=gutter><div>1</div><div>2</div></td>"
    f"<td class=code><div>{CODE_DIVS}</div></td></tr></table></div>",
    "markdown left in the text": f"<div>```python\n{PRE}\n```</div>",
    "a styled div": f'<div style="font-family: monospace; white-space: pre">{PRE}</div>',
}


@pytest.mark.parametrize("markup", MARKUPS.values(), ids=MARKUPS)
def test_a_listing_keeps_its_lines_and_indentation(article, markup):
    assert article(markup) == (CODE, [("CODE", CODE)])


def test_inline_code_is_marked_and_its_dollars_are_no_formula(article):
    text, spans = article("<p>Дальше вызовите <code>f($a_1, $b)</code> и проверьте, что получилось.</p>")
    assert text == "Дальше вызовите f($a_1, $b) и проверьте, что получилось."
    assert spans == [("CODE", "f($a_1, $b)")]
