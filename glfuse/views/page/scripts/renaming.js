// The names of values and buffers that FuseAutoInput changes, on both sides of a merge.

function renamingTable(stepNumbers) {
  const change = (before, after, remark) =>
    html(before === after ? "div.faint" : "div", html("code", `${before} → ${after ?? "gone"}`), remark && html("span.faint", ` ${remark}`));
  const row = ({ node, values, fed, buffers }) => [
    [html("code", node), html("span.faint", fed ? " consumer" : " producer")],
    fed ? html("div", html("code", fed), " is computed, not loaded") : values.map((pair) => change(...pair)),
    buffers.map((triple) => change(...triple)),
  ];
  const rows = stepNumbers.flatMap((number) => steps[number].renaming ?? []).map(row);
  return rows.length > 0 && html("div.renaming", table(["renaming in", "values", "buffers"], rows));
}
