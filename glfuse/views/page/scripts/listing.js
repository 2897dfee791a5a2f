// GLSL, with each line tinted by its operator. The gutter names the operator too.

const LEAST_FOLDED_LINES = 6;
const OPERAND = /\b(value_\d+\b|input_data_\d+(?=_|\b))/;

function linesOf(listing) {
  const flat = data.listings[listing];
  return Array.from({ length: flat.length / 2 }, (_, n) => ({
    tokens: data.lines[flat[2 * n]],
    origin: flat[2 * n + 1] < 0 ? null : flat[2 * n + 1],
  }));
}

const textOf = (line) => line.tokens.filter((_, n) => n % 2).join("");

/** `order` lists operators in the order of their tints; the lines of `marked` stand out, and the names that `markName` chooses. */
function codeView(listing, order, { marked = null, nameOf = operatorName, markName = null } = {}) {
  const lines = linesOf(listing);
  const places = new Map(order.map((origin, place) => [origin, place]));
  const elements = lines.map(({ tokens, origin }, number) => {
    const startsRun = origin !== null && origin !== lines[number - 1]?.origin;
    const spans = [];
    for (let n = 0; n < tokens.length; n += 2) {
      const mark = (piece, place) => (place % 2 && markName(piece, textOf({ tokens }), lines.length - number)) || piece;
      const content = markName && tokens[n] !== "comment" ? tokens[n + 1].split(OPERAND).map(mark) : tokens[n + 1];
      spans.push(tokens[n] ? html(`span.${tokens[n]}`, content) : content);
    }
    const kind = origin === null ? "" : `owned.${tintClass(places.get(origin) ?? 0)}`;
    return html(
      `div.row.${kind}.${origin !== null && origin === marked ? "marked" : ""}`,
      { "data-operator": origin, title: origin !== null && nameOf(origin) },
      html("span.gutter", startsRun && `#${origin}`),
      html("span.text", { style: `--hang: ${tokens[1].search(/\S|$/) + 4}ch` }, spans),
    );
  });
  const preamble = elements.splice(0, preambleLength(lines));
  return html(
    "div.code",
    { tabindex: 0 },
    preamble.length > 0 && html("details", html("summary", `${preamble.length} lines of declarations`), preamble),
    elements,
  );
}

/** How many lines stand before the first function that holds an operator's code. */
function preambleLength(lines) {
  const firstOwned = lines.findIndex((line) => line.origin !== null);
  const opening = lines.slice(0, Math.max(firstOwned, 0)).findLastIndex((line) => /^\S.*\{$/.test(textOf(line)));
  return opening >= LEAST_FOLDED_LINES ? opening : 0;
}
