import pytest

from tests.documents.samples import build_docx, build_run, extract_text

MATH = 'xmlns="http://schemas.openxmlformats.org/officeDocument/2006/math"'


def build_object(tag, settings="", **arguments):
    children = "".join(f"<{name}>{to_omml(xml)}</{name}>" for name, xml in arguments.items())
    return f"<{tag}><{tag}Pr>{settings}</{tag}Pr>{children}</{tag}>"


def to_omml(*parts):
    return "".join(x if x.startswith("<") else f"<r><t>{x}</t></r>" for x in parts)


def build_equation(*parts):
    return f"<oMath {MATH}>{to_omml(*parts)}</oMath>"


HALF = build_object("f", num="1", den="2")


@pytest.mark.parametrize(
    ("parts", "text"),
    [
        (["2", build_object("d", e="a+b")], "2(a+b)"),
        ([build_object("d", '<begChr val="["/><endChr val=""/>', e="a")], "[a"),
        ([build_object("f", num="a+b", den="2a")], "(a+b)/(2a)"),
        ([build_object("f", num="(a)+(b)", den="(c+d)")], "((a)+(b))/(c+d)"),
        (["2", HALF], "2 1/2"),
        ([HALF, "x"], "(1/2)x"),
        ([build_object("rad", deg="", e="49")], "√(49)"),
        ([build_object("rad", deg="n", e="x")], "(x)^(1/n)"),
        ([build_object("sSup", e="x", sup="2"), "3"], "x^2 3"),
        ([build_object("sSup", e="e", sup="-rt")], "e^(-rt)"),
        ([build_object("sSup", e=HALF, sup="n+1")], "(1/2)^(n+1)"),
        ([build_object("nary", '<chr val="∑"/>', sub="i=1", sup="12", e="x")], "∑_(i=1)^12 x"),
        ([build_object("nary", sub="0", sup="1", e="x")], "∫_0^1 x"),
        (["a", build_object("func", fName="sin", e="2x")], "a sin(2x)"),
        ([build_object("bar", e="x")], "x\u0305"),
        (["x=", f"<del>{to_omml('1')}</del>", "2"], "x=2"),
        (["𝑥=𝟐"], "x=2"),
    ],
)
def test_omml_is_linearized(parts, text):
    assert extract_text("a.docx", build_docx(f"<w:p>{build_equation(*parts)}</w:p>")) == text


def test_equations_in_one_paragraph_stay_apart():
    equations = build_equation("x=123") + build_equation("y=45")
    body = f"<w:p>{equations}{build_run('.')}</w:p><w:p><oMathPara>{equations}</oMathPara></w:p>"
    assert extract_text("a.docx", build_docx(body)) == "x=123 y=45.\n\nx=123\ny=45"


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<mfrac><mrow><mi>a</mi><mo>+</mo><mn>1</mn></mrow> <mn>2</mn></mfrac>", "(a+1)/2"),
        (
            "<mn>2</mn><mrow><mfrac><mn>1</mn><mn>2</mn></mfrac><mo>+</mo><mi>x</mi></mrow>",
            "2 1/2+x",
        ),
        ("<msqrt><mn>49</mn></msqrt><mroot><mi>x</mi><mn>3</mn></mroot>", "√(49)∛(x)"),
        ("<msup><mn>10</mn><mrow><mo>-</mo><mn>6</mn></mrow></msup><mn>2</mn>", "10^-6 2"),
        ("<munderover><mo>∑</mo><mi>i</mi><mi>n</mi></munderover><mi>x</mi>", "∑_i^n x"),
        ("<mfenced><mi>a</mi><mi>b</mi></mfenced>", "(a,b)"),
        ("<mn>2</mn><mo>&InvisibleTimes;</mo><mn>3</mn>", "2 3"),
        ("<semantics><mi>x</mi><annotation>TeX</annotation></semantics>", "x"),
        ("<mtable><mtr><mtd>1</mtd><mtd>2</mtd></mtr><mtr><mtd>3</mtd></mtr></mtable>", "1, 2; 3"),
        ("<mi>x</mi><mo>=</mo><mn>1</mn></math><math><mn>2</mn>", "x=1 2"),
    ],
)
def test_mathml_is_linearized(markup, text):
    assert extract_text("a.html", f"<p>So <math>{markup}</math>.") == f"So {text}."


@pytest.mark.parametrize(
    "page",
    [
        '<span class="mwe-math-mathml-inline" style="display: none">{}</span><img alt="x">',
        '<span class="katex-mathml">{}</span><span class="katex-html">x</span>',
    ],
)
def test_equation_with_a_rendered_copy_is_read_once(page):
    assert extract_text("a.html", page.format("<math><mi>x</mi></math>")) == "x"
