// The data, and what the reader is looking at. The address holds the latter, for links and for Back.

const data = JSON.parse(byId("data").textContent);
const { cards, links, steps, check } = data;
const plan = data.variants[0];
const MOVED = plan.hasGlsl ? "moved" : "moved, weights apart";
const reasons = new Map(data.reasons.map((reason) => [reason.code, reason]));
const dispatchCards = cards.flatMap((card, number) => (card.kind === "dispatch" ? [number] : []));

for (const card of cards) Object.assign(card, { size: card.box.slice(2), incoming: [], outgoing: [], steps: [], findings: [] });
links.forEach((link, number) => {
  cards[link.source].outgoing.push(number);
  cards[link.target].incoming.push(number);
});
steps.forEach((step, number) => step.cards.forEach((card) => cards[card].steps.push(number)));
data.findings.forEach((finding) => cards[finding.card]?.findings.push(finding));
data.folding?.folds.forEach((fold) => fold.cards.forEach((card) => (cards[card].fold = fold)));

/** What can be laid over the cards: `of` gives a dispatch's card its value, if it has one. */
const overlays = {
  grid: { label: plan.hasGlsl ? "Workload" : "Result", available: true },
  place: { label: "Runs on", available: Boolean(data.places) },
  error: {
    label: "Error",
    title: `Error along the graph, in ${check?.precision}`,
    available: Object.keys(check?.errors ?? {}).length > 0 || Boolean(check?.outputs.some(({ error }) => error !== null)),
    of: (number) => check.errors[number] && Number(check.errors[number].error),
    format: formatError,
  },
  time: {
    label: "Time",
    title: "Time of each dispatch on this machine",
    available: Boolean(plan.ms),
    of: (number) => plan.ms[cards[number].dispatch],
    format: formatTime,
  },
  bytes: {
    label: "Bytes",
    title: `Bytes that each dispatch moves${plan.hasGlsl ? "" : ", weights apart"}`,
    available: !plan.isStandIn,
    of: (number) => plan.bytes[cards[number].dispatch],
    format: formatBytes,
  },
};

const TABS = {
  summary: "Summary",
  selection: "Selection",
  unfused: "Not fused",
  steps: "Steps",
  compare: "Compare",
};

/** With a repair: both files on one engine, and if possible on one that starts with both. */
function firstPair() {
  const twinOf = ({ name }) => data.variants.findIndex((other) => other.isFixed && other.name === `${name}, fixed`);
  const pairs = data.variants.map((variant, base) => ({ base, variant: twinOf(variant) })).filter(({ variant }) => variant >= 0);
  const isPriced = ({ base, variant }) => data.variants[base].cost !== null && data.variants[variant].cost !== null;
  return pairs.find(isPriced) ?? pairs[0] ?? { base: 0, variant: 1 };
}

const START = {
  tab: "summary",
  card: data.findings.find(({ card }) => card !== null)?.card ?? null,
  link: null,
  operator: null,
  reason: null,
  step: Math.max(steps.findIndex((step) => step.applied), 0),
  overlay: check?.outputs.some(({ fails }) => fails) ? "error" : data.places && data.blockers.some(({ engine }) => engine === plan.engine) ? "place" : "grid",
  ...firstPair(),
  folded: Boolean(data.folding),
  theme: null,
};

const state = { ...START };
const watchers = [];

/** Calls `react` now and whenever one of these keys of the state changes. */
function watch(keys, react) {
  watchers.push({ keys, react });
  react();
}

/** A change of one of these is a move to another view, which Back undoes. */
const VIEW_KEYS = ["tab", "card", "link", "operator", "reason", "step"];

/** What is in focus is never folded away. */
function withFocusInSight(changes) {
  return cardsInFocus({ ...state, ...changes }).some((card) => cards[card].fold) ? { ...changes, folded: false } : changes;
}

function update(wanted, isFromAddress = false) {
  const changes = withFocusInSight(wanted);
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const { keys, react } of watchers) if (keys.some((key) => changed.includes(key))) react();
  writeAddress(!isFromAddress && VIEW_KEYS.some((key) => changed.includes(key)));
}

function writeAddress(isNewView) {
  const entries = Object.entries(state).filter(([key, value]) => value !== START[key]);
  const fragment = new URLSearchParams(entries.map(([key, value]) => [key, value ?? ""]));
  try {
    history[isNewView ? "pushState" : "replaceState"](null, "", `#${fragment}`);
  } catch {
    // A notebook's frame has no address to write.
  }
}

/** The state that the address names. What does not exist in this page is ignored. */
function readAddress() {
  const indexOf = (list) => (text) => (/^\d+$/.test(text) && text in list ? Number(text) : undefined);
  const oneOf = (names) => (text) => names.find((name) => name === text);
  const optional = (read) => (text) => (text === "" ? null : read(text));
  const readers = {
    tab: oneOf(Object.keys(TABS)),
    card: optional(indexOf(cards)),
    link: indexOf(links),
    operator: indexOf(data.operators),
    reason: oneOf([...reasons.keys()]),
    step: indexOf(steps),
    overlay: oneOf(Object.keys(overlays).filter((name) => overlays[name].available)),
    base: indexOf(data.variants),
    variant: indexOf(data.variants),
    folded: (text) => (text === "false" ? false : undefined),
    theme: oneOf(["light", "dark"]),
  };
  const given = new URLSearchParams(location.hash.slice(1));
  const found = { ...START, theme: state.theme };
  for (const [key, read] of Object.entries(readers)) {
    const value = given.has(key) ? read(given.get(key)) : undefined;
    if (value !== undefined) found[key] = value;
  }
  return found;
}

Object.assign(state, withFocusInSight(readAddress()));
addEventListener("hashchange", () => update(readAddress(), true));

const NOTHING = { card: null, link: null, operator: null };
const selectCard = (card, more = {}) => update({ ...NOTHING, card, tab: "selection", ...more });
const selectLink = (link, more = {}) => update({ ...NOTHING, link, tab: "selection", ...more });
const selectStep = (step) => update({ step, tab: "steps" });

function selectOperator(operator, card = data.operators[operator]?.cards[0] ?? null) {
  selectCard(card, { operator });
  revealMarkedLine();
}

function revealMarkedLine() {
  const lines = byId("panel").querySelectorAll(".row.marked");
  // An operator's loads stand apart, at the top; what it computes is the last run of its lines.
  const line = [...lines].findLast((row) => !row.previousElementSibling?.matches(".marked"));
  if (!line) return;
  const code = line.closest(".code");
  code.scrollTop = line.offsetTop - code.clientHeight / 3;
  line.scrollIntoView({ block: "nearest" });
}

/** The cards that the graph should mark and keep in sight. */
function cardsInFocus({ tab, step, link, card } = state) {
  if (tab === "steps" && steps.length) return steps[step].cards;
  if (link !== null) return [links[link].target, links[link].source];
  return card === null ? [] : [card];
}
