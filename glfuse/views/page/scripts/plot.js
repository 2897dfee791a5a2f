// The plot under the graph: one column for each dispatch, in the order in which they run.

function setUpPlot() {
  const figure = byId("plot");
  const [LEFT, RIGHT, TOP, BOTTOM] = [58, 16, 12, 18];
  const area = svg("svg", { role: "img" });
  const caption = html("figcaption");
  const cursor = svg("rect.cursor");
  fill(figure, caption, area).hidden = dispatchCards.length < 2 || plan.isStandIn;
  let [width, height, pitch] = [0, 0, 0];

  const shown = () => (overlays[state.overlay].of ? state.overlay : overlays.error.available ? "error" : "bytes");
  const xOf = (dispatch) => LEFT + (dispatch + 0.5) * pitch;
  const yOf = (share) => TOP + (1 - share) * (height - TOP - BOTTOM);

  function level(share, label, kind = "") {
    const y = yOf(share);
    return [svg(`path.level.${kind}`, { d: `M${LEFT},${y}H${width - RIGHT}` }), label && svg("text.tick", { x: LEFT - 6, y: y + 3.5 }, label)];
  }

  function columns(shares) {
    const strokes = shares.map((share, n) => (share ? `M${xOf(n)},${yOf(0)}V${yOf(share)}` : ""));
    return svg("path.columns", { d: strokes.join(""), "stroke-width": clamp(pitch * 0.7, 0.5, 14) });
  }

  function errorMarks() {
    const errors = dispatchCards.map((number) => check.errors[number]);
    const points = errors.flatMap((e, n) => (e ? [`${xOf(n)},${yOf(errorShare(Number(e.error)))}`] : []));
    return [
      [level(1, "≥ 1"), level(0.5, "1e-4"), level(0, "≤ 1e-8")],
      columns(errors.map((e) => e && errorShare(Number(e.ownError)))),
      level(errorShare(check.tolerance), "", "tolerance"),
      svg("polyline.trend", { points: points.join(" ") }),
    ];
  }

  function amountMarks({ of, format }) {
    const values = dispatchCards.map(of);
    const most = largest(values) || 1;
    return [level(1, format(most)), level(0.5, format(most / 2)), level(0, "0"), columns(values.map((value) => value / most))];
  }

  function draw() {
    ({ width, height } = area.getBoundingClientRect());
    if (!width) return;
    pitch = (width - LEFT - RIGHT) / dispatchCards.length;
    const overlay = overlays[shown()];
    const key = (kind, text) => html("span.key", html(`i.${kind}`), text);
    const keys = shown() === "error" && [
      key("trend", "as it runs"),
      key("columns", "made in this dispatch"),
      key("tolerance", `tolerance ${check.tolerance}`),
    ];
    const signs = dispatchCards.map((number, n) => {
      const kind = cards[number].findings[0]?.kind;
      return kind && svg(`path.flag.${kind === "finding" ? "bad" : "warn"}`, { d: `M${xOf(n)},${TOP - 2}l-5,-8h10z` });
    });
    const last = dispatchCards.length - 1;
    const ticks = [...new Set([0, 0.25, 0.5, 0.75, 1].map((share) => Math.round(share * last)))];
    const labels = ticks.filter((n) => !n || n * pitch > 75).map((n) => svg(n ? "text.index" : "text.index.first", { x: xOf(n), y: height - 4 }, n || "dispatch 0"));
    area.setAttribute("aria-label", overlay.title);
    fill(caption, html("b", overlay.title), keys || (plan.standing.kind !== "good" && standingOf(plan)));
    fill(area, cursor, shown() === "error" ? errorMarks() : amountMarks(overlay), signs, labels);
    moveCursor();
  }

  function moveCursor() {
    const dispatch = cards[cardsInFocus()[0]]?.dispatch;
    const size = dispatch === undefined ? 0 : clamp(pitch, 3, 18);
    filled(cursor, { x: xOf(dispatch ?? 0) - size / 2, y: TOP, width: size, height: Math.max(height - TOP - BOTTOM, 0) }, []);
  }

  function cardUnder(event) {
    const place = (event.clientX - area.getBoundingClientRect().left - LEFT) / pitch;
    return dispatchCards[clamp(Math.floor(place), 0, dispatchCards.length - 1)];
  }

  area.addEventListener("click", (event) => selectCard(cardUnder(event)));
  area.addEventListener("pointerleave", hideTooltip);
  area.addEventListener("pointermove", (event) => {
    const [number, { of, format, label }] = [cardUnder(event), overlays[shown()]];
    const value = of(number) === undefined ? "not measured" : format(of(number));
    showTooltip(event, html("b", cardName(number)), html("div", `${cards[number].title}. ${label}: ${value}`));
  });
  new ResizeObserver(draw).observe(figure);
  watch(["overlay"], draw);
  watch(["card", "link", "tab", "step"], moveCursor);
}
