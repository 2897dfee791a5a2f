// The graph's behaviour: selection, overlays, the filter, and the signs of findings.

const cardElements = [...document.querySelectorAll("#graph .card")];
const linkElements = [...document.querySelectorAll("#graph .link")];
/** What each dispatch's card says when no overlay has replaced it. */
const drawnFigures = dispatchCards.map((number) => cardElements[number].querySelector(".figure").textContent);

/** Errors are drawn on a logarithmic scale, between these powers of ten. */
const ERROR_SCALE = { low: -8, high: 0 };

function errorShare(error) {
  return clamp((Math.log10(error) - ERROR_SCALE.low) / (ERROR_SCALE.high - ERROR_SCALE.low), 0, 1);
}

function setUpGraph() {
  const graph = byId("graph");
  graph.addEventListener("click", ({ target }) => {
    const { card, link } = target.closest(".card, .link")?.dataset ?? {};
    if (card) selectCard(Number(card));
    else if (link) selectLink(Number(link));
    else update(NOTHING);
  });
  graph.addEventListener("pointermove", (event) => {
    const link = links[event.target.closest(".link")?.dataset.link];
    if (!link || event.buttons) return hideTooltip();
    const why = link.message && [html("b", link.isLost ? "Fused away" : reasons.get(link.reason).title), html("p", link.message)];
    showTooltip(event, why, html("div", tensorText(link.tensor)));
  });
  graph.addEventListener("pointerleave", hideTooltip);
  cards.forEach(({ findings, size }, number) => addSign(cardElements[number], findings, size[0]));
  check?.outputs.filter(({ precision }) => precision === check.precision).forEach(addOutputError);
  cards.forEach(markPlace);
  watch(["overlay"], showOverlay);
  watch(["reason"], showFilter);
  watch(["card", "link", "tab", "step"], showFocus);
}

function addSign(element, findings, width) {
  if (!findings.length) return;
  const isFinding = findings[0].kind === "finding";
  element.classList.add(isFinding ? "bad" : "warn");
  element.append(svg("g.sign", { transform: `translate(${width + 2} -2)` }, svg("circle", { r: 9 }), svg("text", { y: 4.5 }, isFinding ? "!" : "?")));
}

/** An output has its own figure, since it is also wrong if no dispatch wrote it. */
function addOutputError({ card, error, fails }) {
  const [width, height] = cards[card].size;
  const text = error === null ? "not run" : `${fails ? "▲ " : ""}${formatError(error)} in ${check.precision}`;
  cardElements[card].append(svg(`text.error.${fails ? "bad" : ""}`, { x: width / 2, y: height + 14 }, text));
}

function markPlace(card, number) {
  const element = cardElements[number];
  element.classList.add(...[placeOfCard(card)].filter(Boolean));
  element.querySelectorAll(".name").forEach((name, row) => name.classList.toggle("stops", data.places?.[card.rows[row]?.[0]] === "stops"));
}

function showFocus() {
  const focus = cardsInFocus();
  const isStepping = state.tab === "steps";
  const touching = state.link !== null || state.card === null ? [state.link] : [...cards[state.card].incoming, ...cards[state.card].outgoing];
  const lit = isStepping ? links.flatMap((link, n) => (link.steps.includes(state.step) ? [n] : [])) : touching;
  for (const element of document.querySelectorAll("#graph .selected")) element.classList.remove("selected");
  for (const number of focus) cardElements[number].classList.add("selected");
  for (const number of lit) linkElements[number]?.classList.add("selected");
}

/** Each card gets its value in words, as a bar, and as a colour. */
function showOverlay() {
  const overlay = overlays[state.overlay];
  const values = dispatchCards.map((number) => overlay.of?.(number));
  const most = largest(values.filter(Number.isFinite)) || 1;
  dispatchCards.forEach((number, dispatch) => {
    const [element, value] = [cardElements[number], values[dispatch]];
    const [width, height] = cards[number].size;
    const isError = state.overlay === "error";
    const isOver = isError && value > check.tolerance;
    const share = value === undefined ? 0 : isError ? errorShare(value) : value / most;
    let text = drawnFigures[dispatch];
    if (overlay.of) text = value === undefined ? "not measured" : (isOver ? "▲ " : "") + overlay.format(value);
    if (isError && check.errors[number]?.isOfFirstItem) text = `item 0: ${text}`;
    element.querySelector(".figure").textContent = text;
    element.style.setProperty("--share", isError ? Number(isOver) * share : share);
    element.querySelector(".gauge")?.remove();
    if (share) element.append(svg(`rect.gauge.${isError && !isOver ? "calm" : ""}`, { x: 7, y: height - 4, height: 2.5, rx: 1, width: (width - 14) * share }));
  });
  cards.forEach((card, number) => {
    const place = state.overlay === "place" && placeOfCard(card);
    const figure = cardElements[number].querySelector(".figure");
    if (figure && (place || card.kind !== "dispatch")) figure.textContent = place ? placeText(place) : "";
  });
  viewport.drawMap();
  canvas.dataset.overlay = state.overlay;
  showChoice(byId("overlays"), state.overlay, () =>
    Object.entries(overlays).map(([name, { label, available }]) =>
      html("button", { value: name, disabled: !available, title: !available && "Not measured", onclick: () => update({ overlay: name }) }, label),
    ),
  );
}

function showFilter() {
  links.forEach((link, number) => linkElements[number].classList.toggle("matching", link.reason === state.reason));
  canvas.classList.toggle("filtered", state.reason !== null);
  byId("legend").hidden = !reasons.size;
  showChoice(byId("legend"), state.reason, () => [
    html("b.faint", "Not fused:"),
    data.reasons.map(({ code, title, count, rule }) =>
      html("button", { value: code, title: rule, onclick: () => toggleReason(code) }, badge(code), html("span.title", title), html("span.faint", whole(count))),
    ),
  ]);
}

function toggleReason(code) {
  update({ reason: state.reason === code ? null : code, tab: "unfused" });
}

/** Marks one button of a group as pressed. They are made only once, so that they keep the focus. */
function showChoice(group, chosen, makeButtons) {
  if (!group.firstChild) fill(group, makeButtons());
  for (const button of group.querySelectorAll("button")) button.setAttribute("aria-pressed", button.value === chosen);
}
