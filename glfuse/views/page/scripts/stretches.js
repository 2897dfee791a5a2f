// Two plans cut into stretches: the smallest sets of dispatches that hold the same operators.

/** `fix` renumbers operators, so between two files they go by the tensor that they lead to. */
function keysOf(variant, other) {
  const anchors = variant.isFixed === other.isFixed ? null : data.fixed.anchors[Number(variant.isFixed)];
  return (positions) => (anchors ? positions.flatMap((position) => anchors[position]) : positions);
}

const faultsAt = (variant, positions) => [...new Set(positions.flatMap((position) => variant.faults[position] ?? []))];

const operatorsIn = (variant, { dispatches, onCpu, noKernel }) => [...dispatches.flatMap((number) => variant.operators[number]), ...onCpu, ...noKernel];

/** For each stretch and each side, its dispatches, the operators that it leaves to the CPU, and those that it has no kernel for. */
function stretchesOf(pair) {
  const parents = new Map();
  function root(key) {
    let found = key;
    while (parents.has(found)) found = parents.get(found);
    if (found !== key) parents.set(key, found);
    return found;
  }
  const keys = pair.map((variant, side) => keysOf(variant, pair[1 - side]));
  const changes = pair[0].isFixed === pair[1].isFixed ? [] : data.fixed.changes;
  const together = [
    ...pair.flatMap((variant, side) => variant.operators.map(keys[side])),
    ...changes.map((change) => pair.flatMap((variant, side) => keys[side](change[Number(variant.isFixed)]))),
  ];
  for (const [first, ...rest] of together) {
    for (const key of rest) if (root(key) !== root(first)) parents.set(root(key), root(first));
  }
  const stretches = new Map();
  function sideOf(side, positions) {
    const key = root(keys[side](positions)[0]);
    if (!stretches.has(key)) stretches.set(key, pair.map(() => ({ dispatches: [], onCpu: [], noKernel: [], changes: [] })));
    return stretches.get(key)[side];
  }
  pair.forEach((variant, side) => {
    variant.operators.forEach((positions, dispatch) => sideOf(side, positions).dispatches.push(dispatch));
    variant.leftToCpu.forEach((position) => sideOf(side, [position]).onCpu.push(position));
    variant.noKernel.forEach((position) => sideOf(side, [position]).noKernel.push(position));
  });
  for (const change of changes) {
    const side = pair.findIndex((variant) => change[Number(variant.isFixed)].length);
    sideOf(side, change[Number(pair[side].isFixed)]).changes.push(change);
  }
  return [...stretches.keys()].sort((a, b) => a - b).map((key) => stretches.get(key));
}

/** Whether both sides put the same operators together, with the same faults. Kernels may differ. */
function isAlike(pair, stretch) {
  const isOneFile = pair[0].isFixed === pair[1].isFixed;
  const [left, right] = pair.map((variant, side) => {
    const names = (positions) => positions.map((position) => (isOneFile ? position : kindOf(variant, position))).join();
    const { dispatches, onCpu, noKernel } = stretch[side];
    return JSON.stringify([dispatches.map((n) => [names(variant.operators[n]), faultsAt(variant, variant.operators[n])]).sort(), names(onCpu), names(noKernel)]);
  });
  return left === right && stretch.every(({ changes }) => !changes.length);
}
