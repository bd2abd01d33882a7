import gzip

import pytest

from herder.core.recipe.reading import Extraction
from herder.pipelines.extract import extract_page

MATHML = "<math><msup><mi>x</mi><mn>2</mn></msup></math>"
ANNOTATED = (
    "<math><semantics><msup><mi>x</mi><mn>2</mn></msup>"
    '<annotation encoding="application/x-tex">x^{2}</annotation></semantics></math>'
)
KATEX = (
    f'<span class="katex"><span class="katex-mathml">{ANNOTATED}</span>'
    '<span class="katex-html" aria-hidden="true"><span class="mord">x</span><span>2</span></span></span>'
)
MARKUPS = {
    "MathML": MATHML,
    "MathML with its source": ANNOTATED,
    "MathML with a prefix": MATHML.replace("<m", "<mml:m").replace("</m", "</mml:m"),
    "KaTeX": KATEX,
    "MathJax 2 source": '<script type="math/tex">x^{2}</script>',
    "MathJax 2 rendered": '<span class="MathJax_Preview">x^2</span><span class="MathJax"><nobr><span>x</span>2</nobr>'
    f'<span class="MJX_Assistive_MathML">{MATHML}</span></span><script type="math/tex">x^{{2}}</script>',
    "MathJax 2 from MathML": f'<script type="math/mml">{MATHML}</script>',
    "MathJax 2 from AsciiMath": '<script type="math/asciimath">x^2</script>',
    "MathJax 3": '<mjx-container class="MathJax"><mjx-math aria-hidden="true"><mjx-c>x</mjx-c></mjx-math>'
    f"<mjx-assistive-mml>{MATHML}</mjx-assistive-mml></mjx-container>",
    "a span of TeX": '<span class="math-container">$x^{2}$</span>',
    "a span of TeX in brackets": r'<span class="math inline">\(x^{2}\)</span>',
    "MediaWiki": f'<span class="mwe-math-element"><span style="display: none;">{ANNOTATED}</span>'
    r'<img class="mwe-math-fallback-image-inline" src="/a.svg" alt="{\displaystyle x^{2}}"></span>',
    "an image with TeX for its text": '<img class="latex" src="/a.png" alt="x^{2}">',
    "an image with line breaks in its text": '<img src="/a.png" alt="&lt;br /&gt; x^{2}&lt;br /&gt;">',
    "an image with TeX in a parameter": '<img src="/latex.php?latex=x%5E%7B2%7D&amp;bg=fff">',
    "an image with TeX for its query": r'<img src="/gif.latex?\dpi{120}&space;x^{2}">',
    "a forum's tags": "[tex]x^{2}[/tex]",
    "dollars": "$x^{2}$",
}


@pytest.mark.parametrize("markup", MARKUPS.values(), ids=MARKUPS)
def test_a_formula_becomes_latex_once(article, markup):
    text, spans = article(f"<p>The area of the square is {markup} in every case that we consider here.</p>")
    assert text == "The area of the square is $x^{2}$ in every case that we consider here."
    assert spans == [("FORMULA", "$x^{2}$")]


@pytest.mark.parametrize(
    "markup",
    [
        f'<p><span class="katex-display">{KATEX}</span></p>',
        MATHML.replace("<math>", '<math display="block">'),
        '<div class="MathJax_Display"><span class="MathJax">x2</span></div>'
        '<script type="math/tex; mode=display">x^{2}</script>',
        r'<div class="math">\[x^{2}\]</div>',
    ],
)
def test_a_displayed_formula_stands_between_double_dollars(article, markup):
    assert article(markup) == ("$$x^{2}$$", [("FORMULA", "$$x^{2}$$")])


def test_an_image_alone_in_its_paragraph_is_kept_as_a_formula(article):
    assert article(r'<p><img class="latex" src="/a.png" alt="\kappa > 0"></p>')[0] == r"$\kappa > 0$"


@pytest.mark.parametrize("tex", [r"\(a < b\)", r"\[E = mc^2\]", "$$a+b$$", r"\begin{align} a &= b \end{align}"])
def test_tex_left_for_the_browser_is_kept_and_marked(article, tex):
    assert article(f"<p>Für alle Werte gilt {tex} wie oben gezeigt wurde.</p>")[1] == [("FORMULA", tex)]


@pytest.mark.parametrize(
    ("mathml", "latex"),
    [
        ("<mfrac><mi>a</mi><msqrt><mi>b</mi></msqrt></mfrac>", r"\frac{a}{\sqrt{b}}"),
        ("<mroot><mi>x</mi><mn>3</mn></mroot>", r"\sqrt[3]{x}"),
        ("<mi>α</mi><mi>x</mi><mo>≤</mo><mi>sin</mi><mo>&#x2061;</mo><mi>y</mi>", r"\alpha x\leq\sin y"),
        ("<munderover><mo>∑</mo><mi>i</mi><mi>n</mi></munderover>", r"\sum_{i}^{n}"),
        ("<mover><mi>x</mi><mo>˙</mo></mover><mi mathvariant='bold'>v</mi>", r"\dot{x}\mathbf{v}"),
        ("<mfenced><mi>a</mi><mi>b</mi></mfenced><mtext> if </mtext>", r"\left(a,b\right)\text{ if }"),
        (
            "<mtable><mtr><mtd><mn>1</mn></mtd><mtd><mn>0</mn></mtd></mtr><mtr><mtd><mn>2</mn></mtd></mtr></mtable>",
            r"\begin{matrix}1 & 0 \\ 2\end{matrix}",
        ),
    ],
)
def test_mathml_is_translated(article, mathml, latex):
    assert article(f"<p>It follows at once that <math>{mathml}</math> holds.</p>")[1] == [("FORMULA", f"${latex}$")]


@pytest.mark.parametrize(
    ("source", "latex"),
    [
        ("x=(-b +- sqrt(b^2 - 4ac))/(2a)", r"x=\frac{-b\pm\sqrt{b^{2}-4ac}}{2a}"),
        ("sum_(k=1)^n k <= oo", r"\sum_{k=1}^{n}k\leq\infty"),
        ("[[a,b],[c,d]]", r"[\begin{matrix}a & b \\ c & d\end{matrix}]"),
    ],
)
def test_backticks_are_asciimath_only_on_a_page_that_typesets_it(article, source, latex):
    markup = f"<p>It follows at once that `{source}` holds.</p>"
    assert article(markup, head='<script src="/ASCIIMathML.js"></script>')[1] == [("FORMULA", f"${latex}$")]
    assert article(markup)[1] == []


def test_powers_and_indices_do_not_run_into_their_base(article):
    text, _ = article("<p>There are 10<sup>6</sup> terms x<sub>i</sub> in the 2<sup>nd</sup> sum.</p>")
    assert text == "There are 10^6 terms x_i in the 2nd sum."


def test_prices_and_ordinary_images_are_not_formulas(article):
    markup = '<p>It costs $5 and $6 in the shop. <img src="/textures/math-class.jpg" alt="A class"></p>'
    assert article(markup) == ("It costs $5 and $6 in the shop.", [])
    assert article(markup, alt_text=True) == ("It costs $5 and $6 in the shop. A class", [])


def test_a_forum_post_of_little_but_formula_images_is_kept(shared):
    page = gzip.decompress((shared / "data/pages/math-code/math_mathhelpforum_1.html.gz").read_bytes())
    text = extract_page(page, None, Extraction()).text
    assert 0 <= text.find(r"z=\frac{1}{2}\tan x") < text.find("what to do next") < text.find("Read this thread")
