// The table of engines, as `check` prints it.

function enginesSection() {
  if (!data.engines) return null;
  const { headings, rows } = data.engines;
  const cell = (kind) => (text, column) => (headings[column] === "verdict" ? html(`b.status.${kind}`, text) : text);
  const aligned = headings.map((heading) => (heading.startsWith("on ") ? ` ${heading}` : heading));
  return html(
    "section.engines",
    table(aligned, rows.map(({ cells, kind }) => cells.map(cell(kind)))),
    html("p.faint.small", `The graph is that of ${plan.engine}. `, withCode("To draw another, give it to `--engine`.")),
  );
}
