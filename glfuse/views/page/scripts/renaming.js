// The names of values and buffers that FuseAutoInput changes, in words and in the code.

const oldName = (name) => html("mark.old", name);
const newName = (name) => html("mark.new", name);
const staleName = (name) => html("mark.stale", name);
const nameChange = (before, after) => html("span.renamed", html("del", before), html("span.arrow", "→"), newName(after));

function renamingView({ producer, consumer, fed, operands, stale }) {
  const change = ([before, after]) => html("code", before === after ? html("span.faint", `${before} stays`) : [oldName(before), " → ", newName(after)]);
  const operand = ({ tensor, value, buffer }) => html("div.operand-row", html("code.tensor", tensor), change(value), change(buffer));
  const mixUp = ({ name, meant, holds }) => html("div", html("code", staleName(name)), " should be ", html("code", meant), ", but is now ", html("code", holds), ".");
  const rule = changedNames(operands).size ? " Its operands are renamed, so that the two do not clash:" : " Its operands keep their names.";
  return html(
    "div.renaming",
    html("p", `The code of ${producer} goes in front of that of ${consumer}, and leaves its result in `, html("code", fed), ".", operands.length > 0 && rule),
    operands.length > 0 && html("div.operand-row.heads.faint.small", html("span.tensor", "tensor"), html("span", "its value"), html("span", "its buffer")),
    operands.map(operand),
    stale.length > 0 && html("div.outcome.bad.stale-note", html("b", `Stale names: ${consumer} reads its inputs by name, and its code is not renamed.`), stale.map(mixUp)),
  );
}

/** Each of these gives `codeView` the element for a name on a line, or nothing if it is plain. */
function marksBefore({ operands }) {
  const changed = new Set(changedNames(operands).values());
  return (name) => changed.has(name) && oldName(name);
}

function marksAfter({ operands, stale, lines: [producerLines, consumerLines] }) {
  const formerly = changedNames(operands);
  const loads = operands.map(({ value, buffer }) => `${value[1]} = $${buffer[1]}[`);
  return (name, text, fromEnd) => {
    if (fromEnd <= consumerLines) return stale.some((entry) => entry.name === name) && staleName(name);
    const isProducers = fromEnd <= consumerLines + producerLines || loads.some((load) => text.startsWith(load));
    return isProducers && formerly.has(name) && nameChange(formerly.get(name), name);
  };
}

/** The old name, by the new one. */
function changedNames(operands) {
  const pairs = operands.flatMap(({ value, buffer }) => [value, buffer]);
  return new Map(pairs.filter(([before, after]) => before !== after).map(([before, after]) => [after, before]));
}
