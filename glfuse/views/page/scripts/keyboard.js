// The keys. The dialog in the template lists them.

const PAN_STEP = 120;
const centreOf = (number) => [0, 1].map((axis) => cards[number].box[axis] + cards[number].box[axis + 2] / 2);

/** Up and down follow an edge; left and right go to the nearest card on that side. */
function move(across, down) {
  const [from] = cardsInFocus();
  if (from === undefined) return selectCard(0);
  const [x, y] = centreOf(from);
  let candidates = cards.map((_, number) => number).filter((number) => (centreOf(number)[0] - x) * across > 1);
  if (down > 0) candidates = cards[from].outgoing.map((link) => links[link].target);
  if (down < 0) candidates = cards[from].incoming.map((link) => links[link].source);
  const distance = (number) => Math.hypot(centreOf(number)[0] - x, (centreOf(number)[1] - y) * 4);
  const [nearest] = candidates.sort((a, b) => distance(a) - distance(b));
  selectCard(nearest ?? from);
}

function following(list, item) {
  return list[(list.indexOf(item) + 1) % list.length];
}

function nextFinding() {
  const places = [...new Set(data.findings.map((finding) => finding.card))].filter((card) => card !== null);
  if (places.length) selectCard(following(places, state.tab === "selection" ? state.card : null));
}

function toggleTheme() {
  update({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" });
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const COMMANDS = {
  "/": () => byId("search").select(),
  "+": () => viewport.zoom(1.3),
  "=": () => viewport.zoom(1.3),
  "-": () => viewport.zoom(1 / 1.3),
  "?": () => byId("keys").showModal(),
  "[": () => stepBy(-1),
  "]": () => stepBy(1),
  0: viewport.fullSize,
  f: viewport.fit,
  n: nextFinding,
  o: () => update({ overlay: following(Object.keys(overlays).filter((name) => overlays[name].available), state.overlay) }),
  t: toggleTheme,
  Escape: () => update({ ...NOTHING, reason: null }),
  ...Object.fromEntries(Object.keys(TABS).map((tab, number) => [number + 1, () => update({ tab })])),
};

function onKey(event) {
  const { key, target } = event;
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (isShortcut || event.defaultPrevented || target.matches("[type=search], select") || byId("keys").open) return;
  if (key in ARROWS) {
    const [across, down] = ARROWS[key];
    const isStepping = state.tab === "steps" && across;
    // Within the panel, arrows keep their own meaning: they scroll, or move the slider or the tab.
    if (target.matches(".code, [type=range], [role=tab]") || (target.closest("#panel") && !isStepping)) return;
    if (event.shiftKey) viewport.pan(-across * PAN_STEP, -down * PAN_STEP);
    else if (isStepping) stepBy(across);
    else move(across, down);
  } else if (key in COMMANDS) COMMANDS[key]();
  else return;
  event.preventDefault();
}
