// Memory over time, stacked by holder.

const MARGIN = {top: 24, right: 14, bottom: 26, left: 62};
const CHART_HEIGHT = 270;
// Paths on an 8-pixel tile, so that bands can be told apart without colour.
const TEXTURES = ["", "M0,8L8,0", "M3,4h2", "M0,0L8,8", "M0,4h8", "M4,0v8"];

const CLOCK_STEP = 4;  // milliseconds: the library reads the kernel's coarse clock

// Points that the clock can't tell apart share its step in order, or a brief peak would vanish.
function spreadTimes(points) {
  const times = points.map(([time]) => time);
  return times.map((time, i) => {
    const [first, next] = [d3.bisectLeft(times, time), d3.bisectRight(times, time)];
    const step = Math.min(CLOCK_STEP, (times[next] ?? Infinity) - time);
    return time + (step * (i - first)) / (next - first);
  });
}

function bandsOf(timeline) {
  const times = spreadTimes(timeline.points);
  const bands = timeline.holders.map((name, i) => ({name, colour: `band${i}`, texture: TEXTURES[i]}));
  bands.push(
    {name: "other holders", colour: "others", texture: "M0,4h8M4,0v8"},
    {name: "in use, holder not recorded", colour: "unknown", texture: "M0,8L8,0M0,0L8,8"},
    {name: "PyTorch's cache (taken from the GPU, but idle)", colour: "cache", texture: ""},
  );
  bands.forEach((band, i) => {
    band.values = timeline.points.map(([, tick, ...bytes], at) => ({time: times[at], tick, y: bytes[i]}));
    band.fill = `url(#texture-${band.colour})`;
  });
  const used = bands.filter((band) => band.values.some((value) => value.y > 0));
  // The steadiest lie at the bottom, where they don't shake the bands above them.
  const movement = (band) => d3.sum(d3.pairs(band.values), ([a, b]) => Math.abs(a.y - b.y));
  const named = used.filter((band) => band.colour.startsWith("band"));
  named.sort((a, b) => movement(a) - movement(b));
  return [...named, ...used.slice(named.length)];
}

function defineTextures(svg, bands) {
  const patterns = svg.append("defs").selectAll("pattern").data(bands).enter().append("pattern");
  patterns.attr({id: (band) => `texture-${band.colour}`, width: 8, height: 8, patternUnits: "userSpaceOnUse"});
  patterns.append("rect").attr({width: 8, height: 8}).style("fill", (band) => `var(--${band.colour})`);
  patterns.append("path").attr({d: (band) => band.texture, stroke: "#000", opacity: 0.3});
}

function drawAxes(svg, x, y, axis) {
  const width = x.range()[1] - x.range()[0];
  const unit = 1024 ** Math.floor(Math.log2(y.domain()[1]) / 10);
  const sizes = d3.scale.linear().domain([0, y.domain()[1] / unit]).ticks(5).map((n) => n * unit);
  const left = d3.svg.axis().scale(y).orient("left").tickValues(sizes).tickSize(-width);
  add(svg, "g.axis").attr("transform", `translate(${MARGIN.left})`)
    .call(left.tickPadding(6).tickFormat((bytes) => (bytes ? size(bytes) : "0")));
  const bottom = d3.svg.axis().scale(x).tickValues(x.ticks(width / 110).filter(Number.isInteger));
  add(svg, "g.axis").attr("transform", `translate(0,${y(0)})`)
    .call(bottom.tickFormat(axis === "time" ? (ms) => `${ms / 1000} s` : d3.format(",")));
}

// Each kind is named once, at its last mark, on a row of its own where names would collide.
function drawMarks(svg, marks, x, y) {
  for (const mark of marks) {
    add(svg, `g.mark.${mark.kind}`).append("line").attr({x1: x(mark.x), x2: x(mark.x), y1: 4, y2: y(0)})
      .append("title").text(mark.text);
  }
  const taken = [];
  for (const mark of [...marks].reverse()) {
    if (taken.some((other) => other.kind === mark.kind)) continue;
    const at = x(mark.x);
    const group = add(svg, `g.mark.${mark.kind}`);
    const text = add(group, "text", mark.kind === "context" ? "CUDA context made" : mark.text);
    const width = text.node().getComputedTextLength();
    const left = at + 5 + width > x.range()[1] ? Math.max(at - 5 - width, 0) : at + 5;
    const clashes = taken.filter((other) => other.left < left + width + 8 && left < other.right + 8);
    const row = d3.range(4).find((n) => clashes.every((other) => other.row !== n));
    text.attr({x: left, y: row === 0 ? 14 : 64 + 16 * row});
    taken.push({kind: mark.kind, left, right: left + width, row});
  }
}

// Returns a function that shows the sizes at a point.
function drawLegend(bands, timeline) {
  const rows = emptied("#legend").selectAll("li").data([...bands].reverse()).enter().append("li");
  rows.append("svg").attr({width: 24, height: 16}).append("rect")
    .attr({width: 24, height: 16, fill: (band) => band.fill, stroke: "gray"});
  const sizes = add(rows, "span.size");
  add(rows, "span", (band) => band.name);
  return (index) => {
    const about = index < timeline.firstExact ? "About" : "Exactly";
    d3.select("#reading").text(`${about} what was held ${timeline.points[index][0] / 1000} s after ` +
      "recording began. Point at the chart for another moment.");
    sizes.text((band) => size(band.values[index].y));
  };
}

function precisionOf({points, firstExact}) {
  const exact = "the chart keeps the highest and the last state of each short stretch.";
  if (firstExact === 0) return `Every allocation and free was recorded, and ${exact}`;
  const rough = "the total is the most held in each stretch of the run, and each holder's band is " +
    "the least that it can have held.";
  if (firstExact === points.length - 1) return `Approximate: ${rough}`;
  return `Approximate left of "exact from here": ${rough} From there on, ${exact}`;
}

// `axis` is "time" or "tick".
function drawTimeline(gpu, axis) {
  const timeline = gpu.timeline;
  const {points, firstExact} = timeline;
  const bands = bandsOf(timeline);
  show("#timeline", bands.length > 0);
  if (bands.length === 0) return;
  d3.layout.stack().values((band) => band.values)(bands);
  const tops = bands.at(-1).values;
  const nearest = (key, value) => Math.max(d3.bisector((top) => top[key]).right(tops, value) - 1, 0);
  const marks = timeline.marks.map((mark) => ({...mark}));
  if (firstExact > 0 && firstExact < points.length - 1) {
    const {time, tick} = tops[firstExact];
    marks.unshift({kind: "exact", text: "exact from here", time, tick});
  }
  for (const mark of marks) {
    const before = mark.tick === undefined ? null : tops[nearest("tick", mark.tick)];
    mark.x = axis === "time" ? Math.max(mark.time, before?.time ?? 0)
      : mark.tick ?? tops[nearest("time", mark.time - 1)].tick;
  }

  const chart = emptied("#chart");
  const width = chart.node().clientWidth;
  const [first, last] = d3.extent([tops[0][axis], tops.at(-1)[axis], ...marks.map((mark) => mark.x)]);
  // The last state needs some width to be seen in.
  const end = last + Math.max(last - first, 1) / 100;
  const x = d3.scale.linear().domain([first, end]).range([MARGIN.left, width - MARGIN.right]);
  const most = d3.max(tops, (top) => top.y0 + top.y);
  const oom = marks.findLast((mark) => mark.kind === "oom" && mark.bytes > 0);
  const under = oom && tops[nearest("tick", oom.tick)];
  const request = oom && {x: oom.x, from: under.y0 + under.y, to: under.y0 + under.y + oom.bytes};
  // A small, healthy program would be a sliver under the card's size.
  const capacity = gpu.card && (oom || most > gpu.card.total / 4) ? gpu.card.total : 0;
  // A request far larger than the card runs off the top.
  const highest = Math.max(most * 1.05, capacity);
  const y = d3.scale.linear().clamp(true)
    .domain([0, Math.max(highest, Math.min(request?.to ?? 0, 1.2 * highest))])
    .range([CHART_HEIGHT - MARGIN.bottom, MARGIN.top]);

  const svg = chart.append("svg")
    .attr({width, height: CHART_HEIGHT, role: "img", "aria-label": `Memory over time, at most ${size(most)}`});
  defineTextures(svg, bands);
  drawAxes(svg, x, y, axis);
  const area = d3.svg.area().interpolate("step-after")
    .x((value) => x(value[axis])).y0((value) => y(value.y0)).y1((value) => y(value.y0 + value.y));
  const padded = (values) => [...values, {...values.at(-1), [axis]: end}];
  for (const band of bands) add(svg, "path.band").attr({d: area(padded(band.values)), fill: band.fill});
  const edge = d3.svg.line().interpolate("step-after").x(area.x()).y(area.y1());
  add(svg, "path.outline").attr("d", edge(padded(tops)));
  if (capacity) {
    const group = add(svg, "g.capacity").attr("transform", `translate(0,${y(capacity)})`);
    group.append("line").attr({x1: x(first), x2: x(end)});
    add(group, "text", `the whole GPU, ${size(capacity)}`).attr({x: x(first) + 8, y: 14});
  }
  drawMarks(svg, marks, x, y);
  if (request) {
    add(svg, "rect.request")
      .attr({x: x(request.x) - 6, width: 12, y: y(request.to), height: y(request.from) - y(request.to)})
      .append("title").text(`The request that failed: ${size(oom.bytes)}`);
  }

  const read = drawLegend(bands, timeline);
  const peak = marks.find((mark) => mark.kind === "peak");
  const resting = peak ? nearest("tick", peak.tick) : points.length - 1;
  const cursor = add(svg, "line.cursor").attr({y1: MARGIN.top, y2: y(0), visibility: "hidden"});
  svg.on("pointermove", () => {
    const at = Math.min(Math.max(d3.mouse(svg.node())[0], x(first)), x(end));
    cursor.attr({x1: at, x2: at, visibility: null});
    read(nearest(axis, x.invert(at)));
  }).on("pointerleave", () => {
    cursor.attr("visibility", "hidden");
    read(resting);
  });
  read(resting);
  const cut = request?.to > y.domain()[1] ? ", cut off at the top" : "";
  d3.select("#precision").text([
    request ? `The hollow bar is the request that failed${cut}.` : "",
    gpu.card ? "The CUDA context and other processes aren't drawn." : "",
    precisionOf(timeline),
  ].join(" "));
}
