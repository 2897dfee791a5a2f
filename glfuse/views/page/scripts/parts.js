// Pieces that several panels use.

const operatorName = (position) => (position === null ? "no operator of this graph" : `${data.operators[position]?.name ?? "operator"} #${position}`);
const layerOf = (position) => data.operators[position]?.layer ?? "";
const tintClass = (place) => `tint${place % data.tints}`;
const capitalized = (text) => text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());

/** A card by its operators, since those are what the reader knows. */
function cardName(number) {
  const { rows, title } = cards[number];
  if (!rows.length) return title;
  const names = rows.map(([position, part]) => operatorName(position) + (part ? ` (${part})` : ""));
  return names.length > 2 ? `${names[0]} … ${names.at(-1)}` : names.join(", ");
}

/** An edge by the two operators that it joins. */
function linkName({ source, target, ends }) {
  const name = (card, end) => (ends[end] === null ? cardName(card) : operatorName(ends[end]));
  return `${name(source, 0)} → ${name(target, 1)}`;
}

const action = (label, onclick, more = {}) => html("button.action", { onclick, ...more }, label);
const cardButton = (number, label = cardName(number)) => action(label, () => selectCard(number));
const operatorButton = ({ operator, card }, label = operatorName(operator)) =>
  operator in data.operators ? action(label, () => selectOperator(operator, card ?? undefined)) : html("span", label);
const standingOf = ({ standing }) => html(`span.standing.${standing.kind}`, { title: standing.detail }, standing.word);
const withCode = (text) => text.split("`").map((piece, n) => (n % 2 ? html("code", piece) : piece));
const section = (title, ...content) => html("section", html("h3", title), content);
const badge = (reason) => html("span.letter", { "aria-hidden": "true" }, reasons.get(reason).letter);
const bar = (share) => html("span.bar", html("span", { style: `width: ${100 * (share || 0)}%` }));

function tiles(entries) {
  const tile = ([value, label, kind]) => html(`div.tile.${kind ?? ""}`, html("b", value), html("span", label));
  return html("div.tiles", entries.filter(Boolean).map(tile));
}

/** Headings that start with a space stand over numbers, which are set to the right. */
function table(headings, rows) {
  const cell = (tag) => (content, column) =>
    html(headings[column].startsWith(" ") ? `${tag}.numeric` : tag, content);
  return html(
    "table",
    html("thead", html("tr", headings.map(cell("th")))),
    html("tbody", rows.map((row) => html("tr", row.map(cell("td"))))),
  );
}

/** The first few items, and a button for more. */
function paged(items, render, pageSize = 60) {
  const list = html("div.list");
  let shown = 0;
  const more = action("", showMore);
  function showMore() {
    list.append(...items.slice(shown, (shown += pageSize)).map(render));
    more.textContent = `Show more (${whole(Math.max(items.length - shown, 0))} left)`;
    more.hidden = shown >= items.length;
  }
  showMore();
  return [list, more];
}

function tensorText(number) {
  const { name, short, type } = data.tensors[number];
  return [html("code", { title: short !== name && name }, short), " ", html("span.faint.unbroken", type)];
}

function picturesOf(tensor) {
  const pictures = check?.pictures[data.tensors[tensor].inModel ?? tensor];
  if (pictures === null) return html("p.faint", "Its pictures are left out, to keep the page small.");
  if (!pictures) return null;
  const figure = (name) =>
    html("figure", html("img", { src: pictures[name], alt: `${name} values` }), html("figcaption", name));
  const [low, high] = pictures.range.map((value, end, ends) => (Math.abs(value) < Math.abs(ends[1 - end]) / 1e4 ? 0 : digits(value)));
  return [
    html("div.pictures", ["expected", "actual", "difference"].map(figure)),
    html(
      "p.faint.small",
      `${capitalized(pictures.what)}. Black to white is ${low} to ${high}; `,
      pictures.largest ? `the largest difference is ${formatError(pictures.largest)}.` : "no finite value differs.",
      pictures.notFinite > 0 && ` Magenta: ${counted(pictures.notFinite, "value")} NaN or infinite.`,
    ),
  ];
}

const tooltip = byId("tooltip");

function showTooltip(event, ...content) {
  fill(tooltip, content).hidden = false;
  const { width, height } = tooltip.getBoundingClientRect();
  const isLow = event.clientY + height + 24 > innerHeight;
  tooltip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - width - 8)}px`;
  tooltip.style.top = `${event.clientY + (isLow ? -height - 12 : 16)}px`;
}

function hideTooltip() {
  tooltip.hidden = true;
}
