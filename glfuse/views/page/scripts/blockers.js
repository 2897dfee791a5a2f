// What keeps the model off the GPU, and where each of its operators would run.

/** The worst comes first. Each has words and a sign of its own, besides its colour. */
const PLACES = {
  stops: { sign: "✕", words: "stops it", tile: "stopping it" },
  would_stop: { sign: "△", words: "would stop it", tile: "would stop it" },
  on_cpu: { sign: "○", words: "CPU", tile: "on the CPU" },
  on_gpu: { sign: "●", words: plan.starts ? "GPU" : "fits the GPU", tile: plan.starts ? "on the GPU" : "fit for the GPU" },
};

const placeText = (place, words = PLACES[place].words) => `${PLACES[place].sign} ${words}`;

function placeOfCard({ rows }) {
  return Object.keys(PLACES).find((place) => rows.some(([position]) => data.places?.[position] === place));
}

const blockersOn = (engine) => data.blockers.filter((blocker) => blocker.engine === engine);

function blockerList(blockers) {
  const item = ({ blocks, name, why, operators }) =>
    html(
      `div.blocker.${blocks}`,
      html("b", placeText(blocks, PLACES[blocks].words.replace("CPU", "stays on the CPU"))),
      html("div.actions.alike", html("code", name), paged(operators, (operator) => operatorButton({ operator }, `#${operator}`), 6)),
      html("p", why, layerOf(operators[0]) && html("span.faint", operators.length > 1 ? "; the first is in " : "; in ", html("code", layerOf(operators[0])))),
    );
  const hasLatent = blockers.some(({ blocks }) => blocks === "would_stop");
  return [paged(blockers, item, 8), hasLatent && html("p.faint.small", "One that would stop it is cut off from the GPU's part, and so on the CPU for now.")];
}

function blockersSection() {
  const blockers = blockersOn(plan.engine);
  const title = `What keeps it off the GPU${data.engines ? ` on ${plan.engine}` : ""}${check ? "" : " (predicted)"}`;
  return blockers.length > 0 && html("section.blockers", html("h3", title), blockerList(blockers), placeTiles());
}

/** Closed, since the graph is not theirs. */
function blockersElsewhere() {
  const engines = [...new Set(data.blockers.map(({ engine }) => engine))].filter((engine) => engine !== plan.engine);
  return engines.map((engine) => {
    const count = new Set(blockersOn(engine).flatMap(({ operators }) => operators)).size;
    return html("details.elsewhere", html("summary", `What keeps it off the GPU on ${engine}: ${counted(count, "operator")}`), blockerList(blockersOn(engine)));
  });
}

function placeTiles() {
  const places = Object.values(data.places ?? {});
  const tile = ([place, { tile: words }]) => {
    const count = places.filter((other) => other === place).length;
    return count > 0 && [placeText(place, whole(count)), words, place];
  };
  return html("div.compact", tiles(Object.entries(PLACES).map(tile)));
}
