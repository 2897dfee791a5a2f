// The graph with one of each repeated block, and a card in place of the others.

function setUpFolding() {
  if (!data.folding) return viewport.setWorld(data.size);
  const unfolded = { size: data.size, boxes: cards.map((card) => card.box), routes: linkElements.map(drawnRoute) };
  const foldCards = svg("g.folds", data.folding.folds.map(foldCard));
  const button = byId("fold");
  button.hidden = false;
  button.onclick = () => {
    const isFocusFolded = cardsInFocus().some((card) => cards[card].fold);
    update({ folded: !state.folded, ...(isFocusFolded && { ...NOTHING, tab: "summary" }) });
  };
  byId("world").append(foldCards);
  watch(["folded"], () => {
    button.setAttribute("aria-pressed", state.folded);
    foldCards.classList.toggle("away", !state.folded);
    showLayout(state.folded ? data.folding : unfolded);
  });
}

function drawnRoute(element) {
  const [line, head, badge] = [".line", ".head", ".badge"].map((part) => element.querySelector(part));
  return [line.getAttribute("d"), head.getAttribute("d"), badge?.getAttribute("transform").match(/-?\d+/g)];
}

function showLayout({ size, boxes, routes }) {
  cards.forEach((card, number) => {
    card.box = boxes[number] ?? card.fold.box;
    cardElements[number].classList.toggle("away", !boxes[number]);
    cardElements[number].setAttribute("transform", `translate(${card.box.slice(0, 2)})`);
  });
  linkElements.forEach((element, number) => {
    element.classList.toggle("away", !routes[number]);
    if (!routes[number]) return;
    const [line, head, badge] = routes[number];
    for (const path of element.querySelectorAll("path")) path.setAttribute("d", path.matches(".head") ? head : line);
    element.querySelector(".badge")?.setAttribute("transform", `translate(${badge})`);
  });
  viewport.setWorld(size);
}

/** It carries the signs of the cards that it hides. */
function foldCard({ title, like, blocks, cards: hidden, box: [x, y, width, height] }) {
  const found = hidden.flatMap((card) => cards[card].findings);
  const findings = found.filter(({ kind }) => kind === "finding");
  const contents = [counted(hidden.length, "card"), found.length > 0 && counted(findings.length || found.length, findings.length ? "finding" : "warning")];
  const unfold = (event) => {
    event.stopPropagation();
    selectCard(hidden.find((card) => cards[card].findings.length) ?? hidden[0]);
  };
  const element = svg(
    "g.card.fold",
    { transform: `translate(${x} ${y})`, onclick: unfold },
    [8, 4, 0].map((shift) => svg("rect.box", { x: shift, y: shift, width: width - 8, height: height - 8, rx: 7 })),
    svg("text.name", { x: 10, y: 17 }, title),
    svg("text.title", { x: 10, y: 32 }, `${counted(blocks, "more block")} like ${like}`),
    svg("text.title", { x: 10, y: 46 }, `${contents.filter(Boolean).join(", ")}; click to unfold`),
  );
  addSign(element, findings.length ? findings : found, width - 8);
  return element;
}
