def test_a_table_keeps_its_rows_and_cells(article):
    markup = """<table>
      <thead><tr><th>City</th><th>Rain</th><th>Sun</th></tr></thead>
      <tbody><tr><td><p>São</p><p>Paulo</p></td><td></td><td><b>1,893</b> h</td></tr>
      <tr><td>Oslo<td>763<br>mm<td>1,668</tbody></table>"""
    table = "City\tRain\tSun\nSão Paulo\t\t1,893 h\nOslo\t763 mm\t1,668"
    assert article(markup) == (table, [("TABLE", table)])


def test_cells_that_span_leave_the_columns_in_line(article):
    markup = "<table><tr><th colspan=2>Name<th>Score<tr><td rowspan=2>Team<td>Ann<td>3<tr><td>Bob<td>4</table>"
    assert article(markup)[0] == "Name\t\tScore\nTeam\tAnn\t3\n\tBob\t4"


def test_a_formula_in_a_cell_stays_within_the_tables_span(article):
    markup = "<table><tr><th>Shape<th>Area<tr><td>Square<td><script type=math/tex>a^2</script></table>"
    assert article(markup)[1] == [("TABLE", "Shape\tArea\nSquare\t$a^2$")]


def test_a_table_that_lays_out_paragraphs_is_not_data(article):
    paragraphs = [f"Paragraph {n} of the story goes on for a while, as the paragraphs of stories do." for n in range(6)]
    markup = "<table><tr><td>" + "".join(f"<p>{text}</p>" for text in paragraphs) + "<td></table>"
    assert article(markup) == ("\n".join(paragraphs), [])


def test_a_giant_span_adds_only_a_few_empty_cells(article):
    text, _ = article("<table><tr><th colspan=999999999 rowspan=999999999>a<th>b<tr><td>c<td>d</table>")
    assert text.split() == ["a", "b", "c", "d"]
    assert len(text) < 100
