// What `fix` changed, and how the model fares before and after.

const kindOf = (variant, position) => (variant.isFixed ? data.fixed.operators[position] : data.operators[position]?.name);

/** As `fix` prints it. */
const formatRatio = (before, after) => (after >= before / 100 ? `${(after / before).toFixed(2)}×` : "<0.01×");

function repairSection() {
  if (!data.fixed) return null;
  const { name, rows, findings, isRun, multiplyAdds, bytesMoved } = data.fixed;
  const side = ({ verdict, kind, cause, split, isOnlySplit }) => [
    html(`b.status.${kind}`, verdict),
    split?.[0] != null && html("span.faint.unbroken", ` ${split.join(" + ")}`),
    isOnlySplit && html("div.small", "The numbers are right; only the split is at fault."),
    cause && html("div.faint.small", cause),
  ];
  const row = ({ place, sides: [old, fixed] }) => [html("span.unbroken", place), side(old), side(fixed), old.cost && fixed.cost ? formatRatio(old.cost, fixed.cost) : "–"];
  const amount = (title, [before, after]) => `${title}: ${whole(before)} before, ${whole(after)} after. `;
  const left = findings ? counted(findings, "finding") : "no findings";
  return html(
    "section.repair",
    html("h2", html("code", name), isRun ? ` has ${left}` : ` was not run; ${left} predicted`),
    table(["engine", "before (GPU + CPU)", "after", " cost"], rows.map(row)),
    html("p.faint.small", amount("Multiply-adds", multiplyAdds), amount("Bytes moved", bytesMoved)),
    html("h3", "What fix changed"),
    data.fixed.changes.length ? paged(changesByKind(), changeItem, 6) : html("p", "No operator was added, removed or replaced."),
    html("p", action("Compare the two plans", () => update({ tab: "compare" }))),
  );
}

/** `2 SLICE, ADD`. */
function kindsText(variant, positions) {
  const counts = new Map();
  for (const kind of positions.map((position) => kindOf(variant, position))) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  return [...counts].map(([kind, count]) => (count > 1 ? `${count} ${kind}` : kind)).join(", ");
}

function changeText([before, after]) {
  const [old, fixed] = [kindsText({ isFixed: false }, before), kindsText({ isFixed: true }, after)];
  if (old === fixed) return `${old}, with other shapes, options or constants`;
  return old && fixed ? `${old} → ${fixed}` : old ? `${old} removed` : `${fixed} added`;
}

function changesByKind() {
  const groups = new Map();
  for (const change of data.fixed.changes) groups.set(changeText(change), [...(groups.get(changeText(change)) ?? []), change]);
  return [...groups];
}

function changeItem([text, changes]) {
  const operators = changes.flatMap(([before]) => before.slice(0, 1));
  return html(
    "div.change.actions.alike",
    html("code", text),
    changes.length > 1 && html("span.faint", `${whole(changes.length)} times`),
    paged(operators, (operator) => operatorButton({ operator }, `#${operator}`), 6),
  );
}
