// The panel for what is selected: a card, an edge, or an operator that is in no card.

function selectionPanel() {
  if (state.link !== null) return linkDetails(state.link);
  if (state.card !== null) return cardDetails(state.card);
  if (state.operator !== null) {
    const { absence } = data.operators[state.operator];
    const findings = data.findings.filter(({ operator }) => operator === state.operator);
    return [
      html("h2", operatorName(state.operator)),
      operands(state.operator),
      absence && html("p", `It is in no dispatch: ${absence}.`),
      findings.map((finding) => findingBox(finding)),
    ];
  }
  return html("p.empty", "Select a card or an edge in the graph, or press ", html("kbd", "/"), " to search.");
}

function cardDetails(number) {
  const card = cards[number];
  const applied = card.steps.filter((step) => steps[step].applied);
  const edges = [...card.incoming, ...card.outgoing];
  const result = card.tensors.map((tensor) => {
    const pictures = card.kind !== "input" && picturesOf(tensor);
    return pictures && section(["Result ", html("code", data.tensors[tensor].short)], pictures);
  });
  const renamings = applied.filter((step) => steps[step].renaming);
  const layers = [...new Set(card.rows.map(([position]) => layerOf(position)))].filter(Boolean);
  const isWrong = card.kind === "output" || Number(check?.errors[number]?.error) > check?.tolerance;
  return [
    html("h2", card.rows.length ? capitalized(card.title) : `Model ${card.kind}`, " ", html("code.faint", card.label)),
    card.rows.length ? operatorChips(card) : html("p", card.tensors.map(tensorText)),
    layers.length > 0 && html("p", "In ", html("code", layers.join(", "))),
    card.note && html("p", `${capitalized(card.note)}.`),
    cardFigures(number),
    card.findings.map((finding) => findingBox(finding)),
    isWrong && result,
    card.kind === "dispatch" && section(plan.hasGlsl ? "GLSL" : "Operations, in order", codeView(plan.listings[card.dispatch], card.rows.map(([position]) => position), { marked: state.operator })),
    renamings.length > 0 && section("Renaming", paged(renamings, renamingItem, 4)),
    edges.length > 0 && section("Edges", paged(edges, (link) => linkItem(link, () => selectLink(link)), 12)),
    !isWrong && result,
    applied.length > 0 && section("How it was made", paged(applied, stepItem, 12)),
    card.buffers && plan.hasGlsl && section("Buffers", buffersTable(card)),
    card.fusedAway.length > 0 && section("Never stored", paged(card.fusedAway, (tensor) => html("div", tensorText(tensor)), 12)),
  ];
}

function renamingItem(step) {
  const { renaming, message } = steps[step];
  return html("div.merge", action(`${message}: see the code`, () => selectStep(step)), renamingView(renaming));
}

function operatorChips(card) {
  const chips = card.rows.map(([position, part, folded], place) =>
    html(
      `button.operator.${tintClass(place)}`,
      {
        "aria-pressed": String(position === state.operator),
        title: folded ? "It was merged into another operator before any code was written" : "Mark its lines",
        onclick: () => (position === state.operator ? update({ operator: null }) : selectOperator(position, state.card)),
      },
      operatorName(position),
      (part || folded) && html("span.faint", ` ${folded ? "folded in" : part}`),
    ),
  );
  const elsewhere = data.operators[state.operator]?.cards.filter((number) => cards[number] !== card) ?? [];
  return [
    html("div.chips", chips),
    state.operator !== null && operands(state.operator),
    elsewhere.length > 0 &&
      html("p.actions", `${operatorName(state.operator)} is also in`, elsewhere.map((n) => action(cards[n].title, () => update({ card: n })))),
  ];
}

function operands(position) {
  const line = (verb, tensors) => tensors.length > 0 && [html("dt.faint", verb), html("dd", paged(tensors, (tensor) => html("div", tensorText(tensor)), 6))];
  const { inputs, outputs } = data.operators[position];
  return html("dl.operands", line("reads", inputs), line("writes", outputs));
}

function cardFigures(number) {
  const { dispatch } = cards[number];
  const output = check?.outputs.find(({ card }) => card === number);
  if (output?.error === null) return html("p", `Not run, since ${output.reason}.`);
  if (output) return tiles([[formatError(output.error), `error in ${output.precision}${output.fails ? ": wrong" : ""}`, output.fails && "bad"], [output.tolerance, "tolerance"]]);
  if (dispatch === undefined) return null;
  const [workload, workgroup] = plan.shapes[dispatch];
  const errors = check?.errors[number];
  const errorTile = (value, label) => (Number(value) > check.tolerance ? [`▲ ${formatError(value)}`, label, "bad"] : [formatError(value), label]);
  return html(
    "div.compact",
    tiles([
      plan.hasGlsl && [workload.join("x"), "workload"],
      plan.hasGlsl && [workgroup.join("x"), "workgroup"],
      [formatBytes(plan.bytes[dispatch]), MOVED],
      plan.ms && [formatTime(plan.ms[dispatch]), "time"],
      errors && errorTile(errors.error, `error in ${check.precision}${errors.isOfFirstItem ? ", item 0 only" : ""}`),
      errors && errorTile(errors.ownError, "made here"),
    ]),
  );
}

function buffersTable(card) {
  const row = ([name, tensor]) => [html("code.unbroken", name), tensorText(tensor), formatBytes(data.tensors[tensor].bytes)];
  return table(["in the shader", "tensor", " size"], card.buffers.map(row));
}

function linkItem(number, onclick) {
  const { reason, message, isLost } = links[number];
  return html(
    "button.item",
    { onclick, "data-link": number, "aria-current": number === state.link && "true" },
    reason ? badge(reason) : html("span.letter", isLost ? "!" : "↓"),
    html("span", html("code", linkName(links[number])), html("span.faint", message ?? "stored for the caller")),
  );
}

function stepItem(number) {
  const { applied, pass, message } = steps[number];
  return html(
    "button.item",
    { onclick: () => selectStep(number) },
    html(`span.letter.${applied ? "good" : ""}`, { title: applied ? "applied" : "refused" }, applied ? "✓" : "✕"),
    html("span", html("code", pass), html("span.faint", message)),
  );
}

function linkDetails(number) {
  const link = links[number];
  const reason = reasons.get(link.reason);
  const size = link.isLost ? "never stored" : formatBytes(data.tensors[link.tensor].bytes);
  const findings = link.isLost ? data.findings.filter(({ step }) => link.steps.includes(step)) : [];
  const showAll = () => update({ reason: link.reason, tab: "unfused" });
  return [
    html("h2", reason ? ["Not fused: ", reason.title.toLowerCase().replace("cpu", "CPU")] : link.isLost ? "Fused away" : "Stored for the caller"),
    html("p", html("code", linkName(link))),
    html("p.actions", "From", cardButton(link.source, cards[link.source].title), "to", cardButton(link.target, cards[link.target].title)),
    reason && html("article.finding.plain", html("h4", badge(link.reason), html("code", link.reason)), html("p", `${link.message}.`), html("p.faint", reason.rule)),
    link.isLost && html("p", `${link.message}.`),
    section("Tensor", html("p", tensorText(link.tensor), `, ${size}`), picturesOf(link.tensor)),
    findings.map((finding) => findingBox(finding)),
    link.steps.length > 0 && section(link.isLost ? "What removed it" : "What each pass said", paged(link.steps, stepItem)),
    reason && html("p", reason.count > 1 ? action(`All ${whole(reason.count)} edges with this reason`, showAll) : "No other edge has this reason."),
  ];
}
