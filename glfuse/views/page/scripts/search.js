// Finding an operator or a tensor by its name, or an operator by its index.

function searchEntries() {
  const nameOf = (tensor) => data.tensors[tensor].name;
  const shortNames = new Map(data.tensors.map(({ name, short }) => [name, short]));
  const shortOf = (name) => shortNames.get(name);
  const named = new Set();
  /** Each name is listed once, at the first place that has it. */
  const tensorEntries = (tensors, detail, choose) =>
    tensors.map(nameOf).filter((name) => !named.has(name) && named.add(name)).map((name) => ({ label: shortOf(name), detail, exact: [name], choose }));
  const operators = Object.entries(data.operators).map(([position, { outputs, layer }]) => {
    const names = outputs.map(nameOf);
    names.forEach((name) => named.add(name));
    const choose = () => selectOperator(Number(position));
    return { label: operatorName(position), detail: layer || names.map(shortOf).join(", "), exact: [position, `#${position}`, ...names], choose };
  });
  const onCards = cards.flatMap((card, number) => {
    const choose = () => selectCard(number);
    const tensors = tensorEntries([...card.tensors, ...card.fusedAway], card.rows.length ? card.title : card.kind, choose);
    return card.label ? [...tensors, { label: card.title, detail: card.label, exact: [card.title], choose }] : tensors;
  });
  // A constant is listed at each of its readers.
  const constants = Object.entries(data.operators).flatMap(([position, { inputs }]) => {
    const names = new Set(inputs.map(nameOf).filter((name) => !named.has(name)));
    const choose = () => selectOperator(Number(position));
    return [...names].map((name) => ({ label: shortOf(name), detail: `constant of ${operatorName(position)}`, exact: [name], choose }));
  });
  return [...operators, ...onCards, ...constants].map((entry) => ({ ...entry, text: [entry.label, entry.detail, ...entry.exact].join(" ").toLowerCase() }));
}

function setUpSearch() {
  const MOST_MATCHES = 40;
  const [field, list, entries] = [byId("search"), byId("matches"), searchEntries()];
  let [matches, active] = [[], 0];

  function show(isOpen) {
    list.hidden = !isOpen;
    field.setAttribute("aria-expanded", isOpen);
  }

  function find(place) {
    const query = field.value.trim();
    const words = query.toLowerCase().split(/\s+/);
    const found = entries.filter(({ text }) => words.every((word) => text.includes(word)));
    const rank = ({ exact, label }) => (exact.includes(query) ? 0 : label.toLowerCase().includes(words[0]) ? 1 : 2);
    matches = found.sort((a, b) => rank(a) - rank(b)).slice(0, MOST_MATCHES);
    const rest = found.length - matches.length;
    fill(
      list,
      matches.map((match, n) =>
        html("li", { id: `match-${n}`, role: "option", onclick: () => choose(match) }, html("code", match.label), html("span.faint", match.detail)),
      ),
      (rest > 0 || !found.length) && html("li.faint", rest ? `and ${whole(rest)} more` : "Nothing has that name."),
    );
    show(query !== "");
    activate(place);
  }

  function activate(number) {
    active = clamp(number, 0, matches.length - 1);
    matches.forEach((_, n) => list.children[n].setAttribute("aria-selected", n === active));
    field.setAttribute("aria-activedescendant", `match-${active}`);
    list.children[active]?.scrollIntoView({ block: "nearest" });
  }

  function choose(match) {
    active = matches.indexOf(match);
    canvas.focus();
    match.choose();
    viewport.reveal(cardsInFocus());
  }

  field.addEventListener("input", () => find(0));
  field.addEventListener("focus", () => find(active));
  field.addEventListener("blur", () => show(false));
  list.addEventListener("mousedown", (event) => event.preventDefault());
  field.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key === "ArrowDown") activate(active + 1);
    else if (event.key === "ArrowUp") activate(active - 1);
    else if (event.key === "Enter" && !list.hidden && matches.length) choose(matches[active]);
    else if (event.key === "Escape") canvas.focus();
    else return;
    event.preventDefault();
  });
}
