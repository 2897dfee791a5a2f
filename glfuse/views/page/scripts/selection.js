// The panel for what is selected: a card, an edge, or an operator that is in no card.

function selectionPanel() {
  if (state.link !== null) return linkDetails(state.link);
  if (state.card !== null) return cardDetails(state.card);
  if (state.operator !== null) {
    const { absence, outputs } = data.operators[state.operator];
    return [html("h2", operatorName(state.operator)), html("p", outputs.map(tensorText)), absence && html("p", `It is in no dispatch: ${absence}.`)];
  }
  return html("p.empty", "Select a card or an edge in the graph, or press ", html("kbd", "/"), " to search.");
}

function cardDetails(number) {
  const card = cards[number];
  const applied = card.steps.filter((step) => steps[step].applied);
  const edges = [...card.incoming, ...card.outgoing];
  const pictures = picturesOf(number);
  const result = pictures && section("Result", pictures);
  const isWrong = card.kind === "output" || Number(check?.errors[number]?.error) > check?.tolerance;
  return [
    html("h2", card.rows.length ? capitalized(card.title) : `Model ${card.kind}`, " ", html("code.faint", card.label)),
    card.rows.length ? operatorChips(card) : html("p", card.tensors.map(tensorText)),
    card.note && html("p", `${capitalized(card.note)}.`),
    cardFigures(number),
    card.findings.map((finding) => findingBox(finding, false)),
    isWrong && result,
    card.kind === "dispatch" && section("GLSL", codeView(card.listing, card.rows.map(([position]) => position), state.operator)),
    renamingTable(applied),
    edges.length > 0 && section("Edges", paged(edges, (link) => linkItem(link, () => selectLink(link)), 12)),
    !isWrong && result,
    applied.length > 0 && section("How it was made", paged(applied, stepItem, 12)),
    card.buffers && section("Buffers", buffersTable(card)),
    card.fusedAway.length > 0 && section("Never stored", paged(card.fusedAway, (tensor) => html("div", tensorText(tensor)), 12)),
  ];
}

function operatorChips(card) {
  const chips = card.rows.map(([position, part, folded], place) =>
    html(
      `button.operator.${tintClass(place)}`,
      {
        "aria-pressed": String(position === state.operator),
        title: folded ? "It was merged into another operator before any code was written" : "Mark its lines",
        onclick: () => update({ operator: position === state.operator ? null : position }),
      },
      operatorName(position),
      (part || folded) && html("span.faint", ` ${folded ? "folded in" : part}`),
    ),
  );
  const elsewhere = data.operators[state.operator]?.cards.filter((number) => cards[number] !== card) ?? [];
  return [
    html("div.chips", chips),
    elsewhere.length > 0 &&
      html("p.actions", `${operatorName(state.operator)} is also in`, elsewhere.map((n) => action(cards[n].title, () => update({ card: n })))),
  ];
}

function cardFigures(number) {
  const { dispatch } = cards[number];
  const output = check?.outputs.find(({ card }) => card === number);
  if (output?.error === null) return html("p", `Not run, since ${output.reason}.`);
  if (output) return tiles([[formatError(output.error), output.fails ? "error: wrong" : "error", output.fails && "bad"], [output.tolerance, "tolerance"]]);
  if (dispatch === undefined) return null;
  const [workload, workgroup] = plan.shapes[dispatch];
  const errors = check?.errors[number];
  const errorTile = (value, label) => (Number(value) > check.tolerance ? [`▲ ${formatError(value)}`, label, "bad"] : [formatError(value), label]);
  return html(
    "div.compact",
    tiles([
      [workload.join("x"), "workload"],
      [workgroup.join("x"), "workgroup"],
      [formatBytes(plan.bytes[dispatch]), "moved"],
      plan.ms && [formatTime(plan.ms[dispatch]), "time"],
      errors && errorTile(errors.error, "error"),
      errors && errorTile(errors.own, "made here"),
    ]),
  );
}

function buffersTable(card) {
  const row = ([name, tensor]) => [html("code.unbroken", name), tensorText(tensor), formatBytes(data.tensors[tensor].bytes)];
  return table(["in the shader", "tensor", " size"], card.buffers.map(row));
}

function linkItem(number, onclick) {
  const { reason, message } = links[number];
  return html(
    "button.item",
    { onclick, "data-link": number, "aria-current": number === state.link && "true" },
    reason ? badge(reason) : html("span.letter", "↓"),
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
  const pictures = picturesOf(link.source);
  return [
    html("h2", reason ? ["Not fused: ", reason.title.toLowerCase().replace("cpu", "CPU")] : "Stored for the caller"),
    html("p", html("code", linkName(link))),
    html("p.actions", "From", cardButton(link.source, cards[link.source].title), "to", cardButton(link.target, cards[link.target].title)),
    reason && html("article.finding.plain", html("h4", badge(link.reason), html("code", link.reason)), html("p", `${link.message}.`), html("p.faint", reason.rule)),
    section("Tensor", html("p", tensorText(link.tensor), `, ${formatBytes(data.tensors[link.tensor].bytes)}`), pictures),
    link.steps.length > 0 && section("What each pass said", paged(link.steps, stepItem)),
    reason && html("p", action(`All ${counted(reason.count, "edge")} with this reason`, () => update({ reason: link.reason, tab: "unfused" }))),
  ];
}
