// The flame graph: live memory by call stack, outermost call on top.

const ROW_HEIGHT = 24;
const NARROWEST = 0.002;  // of the graph's width

function framesOf(report, node) {
  const frames = [];
  for (; node >= 0; node = report.nodes[node][0]) frames.push(report.frames[report.nodes[node][1]]);
  return frames.reverse();
}

function wordsOf(frame) {
  return `${frame.name} ${frame.place} ${frame.source}`;
}

// The boxes that a site lies under. `words` is what a search finds in each.
function pathOf(frames, label, fold) {
  const path = [];
  for (const frame of frames) {
    const words = wordsOf(frame);
    if (frame.own) {
      path.push({kind: "own", name: `${frame.name} \u00b7 ${frame.place}`, source: frame.source, words});
    } else if (!fold) {
      path.push({kind: "library", name: `${frame.name} \u00b7 ${frame.place}`, words});
    } else if (path.at(-1)?.kind === "folded") {
      path.at(-1).words += `\n${words}`;
    } else {
      path.push({kind: "folded", name: "library code", words});
    }
  }
  const role = {kind: "role", name: label, words: label};
  if (path.at(-1)?.kind !== "folded") return [...path, role];
  // The last folded box is named for the call that allocated, beneath what the memory is.
  const {name, place} = frames.at(-1);
  const folded = {...path.pop(), name: `${name} \u00b7 ${place}`};
  return [...path, role, folded];
}

function treeOf(report, sites, fold, query) {
  const box = (step) => ({...step, bytes: 0, count: 0, matched: 0, below: new Map()});
  const root = box({kind: "all", name: "everything"});
  for (const [node, bytes, count, label] of sites) {
    let at = root;
    let found = false;
    for (const step of pathOf(framesOf(report, node), label, fold)) {
      const key = `${step.kind} ${step.name}`;
      if (!at.below.has(key)) at.below.set(key, box(step));
      at = at.below.get(key);
      at.bytes += bytes;
      at.count += count;
      if (query && step.words.toLowerCase().includes(query)) {
        at.matched += bytes;
        found = true;
      }
    }
    root.bytes += bytes;
    root.count += count;
    if (found) root.matched += bytes;
  }
  return root;
}

// d3 sizes a box by its children, so what a box holds itself is a child that isn't drawn.
function childrenOf(box) {
  const children = [...(box.below?.values() ?? [])];
  const rest = box.bytes - d3.sum(children, (child) => child.bytes);
  return children.length > 0 && rest > 0 ? [...children, {bytes: rest}] : children;
}

function describe(box, root) {
  const count = `${d3.format(",")(box.count)} allocation${box.count === 1 ? "" : "s"}`;
  const line = `${size(box.bytes)} (${percent(box.bytes, root.bytes)}) in ${count}: ${box.name}`;
  return box.source ? `${line} \u2014 ${box.source}` : line;
}

function captionOf(box, pixels) {
  if (pixels < 30) return "";
  return pixels < 200 ? box.name : `${size(box.bytes)} \u00a0${box.name}`;
}

function drawFlame(report, sites, fold) {
  show("#flame", sites.length > 0);
  let zoom = [];  // the keys from the root down to the box that fills the width

  function draw() {
    const query = d3.select("#search").property("value").trim().toLowerCase();
    const root = treeOf(report, sites, fold, query);
    const boxes = d3.layout.partition().children(childrenOf)
      .value((box) => box.bytes).sort((a, b) => b.bytes - a.bytes).nodes(root);
    const focus = zoom.reduce((box, key) => box.below.get(key), root);
    const x = d3.scale.linear().domain([focus.x, focus.x + focus.dx]).clamp(true);
    const width = (box) => x(box.x + box.dx) - x(box.x);
    const shown = boxes.filter((box) => box.kind && width(box) >= NARROWEST);
    const pixels = d3.select("#boxes").node().clientWidth;
    const tell = (box) => d3.select("#detail").text(describe(box, root));
    const zoomTo = (box) => {
      for (zoom = []; box.parent; box = box.parent) zoom.unshift(`${box.kind} ${box.name}`);
      draw();
      d3.select(".box.focus").node().focus({preventScroll: true});
    };
    emptied("#boxes").style("height", `${(d3.max(shown, (box) => box.depth) + 1) * ROW_HEIGHT}px`)
      .selectAll("button").data(shown).enter().append("button")
      .attr({class: (box) => `box ${box.kind}`, title: (box) => describe(box, root)})
      .classed({match: (box) => box !== root && box.matched > 0, focus: (box) => box === focus})
      .style({
        left: (box) => `${100 * x(box.x)}%`,
        width: (box) => `${100 * width(box)}%`,
        top: (box) => `${box.depth * ROW_HEIGHT}px`,
      })
      .text((box) => captionOf(box, width(box) * pixels))
      .on({click: zoomTo, mouseover: tell, focus: tell});
    d3.select("#matches").text(!query ? "" : root.matched === 0 ? "Nothing matches." :
      `${size(root.matched)} (${percent(root.matched, root.bytes)}) lies under the outlined matches.`);
    d3.select("#reset").property("disabled", focus === root).on("click", () => zoomTo(root));
    tell(focus);
  }

  d3.select("#search").on("input", draw);
  if (sites.length > 0) draw();
}
