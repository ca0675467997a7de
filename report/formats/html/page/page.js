// The verdict, the tables, and the choice of process and GPU.

const report = JSON.parse(document.getElementById("data").textContent);

const PARTS = [
  ["tensors", report.pool.tensors],
  ["cache", report.pool.idle],
  ["other_allocations", "other allocations"],
  ["contexts", "CUDA context"],
  ["other_processes", "other processes"],
  ["unexplained", "unexplained"],
  ["free", "free"],
];

function labelOf(finding, first) {
  if (finding.explainsOom && first) return finding.likely ? "Likely cause" : "Cause";
  if (finding.explainsOom) return finding.likely ? "Perhaps also" : "Also";
  return finding.likely ? "Likely" : "Warning";
}

function drawFinding(parent, finding, first) {
  const box = add(parent, "div.finding").classed("cause", first && finding.explainsOom);
  const who = finding.who ? `${finding.who}: ` : "";
  const heading = add(box, "h2", `${labelOf(finding, first)}: ${who}${finding.summary} `);
  add(heading, "span.faint", `[${finding.cause}]`);
  const changeElsewhere = finding.change && finding.change.place !== finding.at.place;
  if (changeElsewhere) {
    add(box, "div.faint", "The line to change, which is inferred:");
    addPlace(box, finding.change, false);
    add(box, "div.faint", "The line that allocated:");
  }
  if (finding.at.known) addPlace(box, finding.at, true);
  for (const evidence of finding.evidence) add(box, "p", evidence);
  const advice = add(box, "dl");
  finding.fixes.forEach((fix, i) => {
    add(advice, "dt", i === 0 ? "Try" : "Or");
    const entry = add(advice, "dd");
    add(entry, "code", fix.action);
    add(entry, "div", fix.detail);
  });
  if (finding.wontHelp) {
    add(advice, "dt", "Won't help");
    add(advice, "dd", finding.wontHelp);
  }
}

function drawVerdict() {
  const lead = report.processes[report.lead];
  const verdict = d3.select("#verdict");
  const who = report.processes.length > 1 ? `${lead.name}: ` : "";
  show("#simulated", report.simulated);
  if (report.oom) {
    const {at, short, request} = report.oom;
    add(verdict, "h1.alarm", capital(who + lead.headline));
    add(verdict, "p", `at ${at.place}${short > 0 ? `, which was at least ${size(short)} short` : ""}`);
    if (request) add(verdict, "p", request);
    if (!report.findings[0]?.explainsOom) {
      const box = add(verdict, "div.finding.cause");
      add(box, "h2", "Cause: none that gpuwatch knows fits. The request that failed was at");
      addPlace(box, at, true);
    }
  } else {
    add(verdict, "h1", "No out-of-memory error was recorded");
    add(verdict, "p", capital(who + lead.headline));
    for (const line of lead.spill) add(verdict, "p", line);
    if (report.forecast) add(verdict, "p", capital(report.forecast));
  }
  document.title = `gpuwatch: ${verdict.select("h1").text()}`;
  report.findings.forEach((finding, i) => drawFinding(verdict, finding, i === 0));
}

function drawCards(process) {
  const section = emptied("#cards");
  for (const {name, card} of process.gpus.filter((gpu) => gpu.card)) {
    add(section, "h2", `${name}, ${size(card.total)}`);
    const table = add(section, "table");
    for (const [key, label] of PARTS) {
      if (card[key] === 0 && !(key === "free" && card.freeKnown)) continue;
      const row = add(table, "tr");
      add(row, "th", key === "unexplained" && !card.freeKnown ? "free or unseen" : label);
      add(row, "td.size", size(card[key])).attr({"data-part": key, title: `${card[key]} bytes`});
      add(add(row, "td"), `div.bar.${key}`).style("width", `${(100 * card[key]) / card.total}%`);
    }
    if (card.blind) {
      add(section, "p.faint", "NVML didn't say which memory is this process's, so its CUDA " +
        "context and other processes can't be told apart.");
    }
  }
}

// Gives a function that adds a row with a size, and gives that row's other cell.
function sizedTable(section, title) {
  add(section, "h2", title);
  const table = add(section, "table");
  return (bytes) => {
    const row = add(table, "tr");
    add(row, "td.size", size(bytes));
    return add(row, "td");
  };
}

function showOwnerInFlame(name) {
  d3.select("#grouping").property("value", "owner");
  drawFlame(report, chosen().gpu.flame, name);
  d3.select("#flame").node().scrollIntoView();
}

function drawOwners({rows, rest, total}, flame) {
  const section = emptied("#owners");
  show("#owners", rows.length > 0);
  const addRow = sizedTable(section, "Variables that keep the memory");
  const addBar = (cell, bytes) => {
    add(add(d3.select(cell.node().parentNode), "td.share"), "div.bar").style("width", `${(100 * bytes) / total}%`);
  };
  for (const owner of rows) {
    const cell = addRow(owner.bytes);
    const linked = flame?.owners.includes(owner.name);
    const name = add(cell, linked ? "button.owner-name" : "strong.owner-name", owner.name);
    if (linked) name.attr("title", "Show where its tensors were made").on("click", () => showOwnerInFlame(owner.name));
    add(cell, "span.faint", owner.what);
    if (owner.change) {
      add(cell, "div.faint", "The line that seems to write to it:");
      addPlace(cell, owner.change, false);
    }
    addBar(cell, owner.bytes);
  }
  if (rest > 0) addBar(addRow(rest).text("other variables"), rest);
}

function drawHolders({lines, rest}) {
  const section = emptied("#holders");
  if (lines.length === 0) return;
  const addRow = sizedTable(section, "Lines that allocated the memory");
  for (const line of lines) {
    const cell = addRow(line.bytes);
    addPlace(cell, line.at, false);
    for (const part of line.parts) add(cell, "div.faint", part);
  }
  if (rest > 0) addRow(rest).text("other lines");
}

function drawNotes(process) {
  const story = emptied("#story");
  const [title, ...lines] = process.story.trim().split("\n");
  if (lines.length > 0) {
    add(story, "h2", title);
    add(story, "pre", lines.join("\n"));
  }
  const caveats = emptied("#caveats");
  for (const caveat of process.caveats) add(caveats, "p", caveat);
  for (const why of report.skipped) add(caveats, "p", `Skipped ${why}`);
}

function chosen() {
  const process = report.processes[d3.select("#process").property("value")];
  return {process, gpu: process.gpus[d3.select("#gpu").property("value")]};
}

function drawChosenFlame() {
  drawFlame(report, chosen().gpu?.flame ?? {parts: [], owners: []});
}

function drawGpu() {
  const {process, gpu} = chosen();
  show("#uncharted", gpu && !gpu.timeline);
  d3.select("#uncharted").text("Only a few of this run's processes have charts here. For this " +
    `one's, run in the run's folder: gpuwatch report ${process.capture} --format html`);
  drawOwners(gpu?.owners ?? {rows: []}, gpu?.flame);
  drawHolders(gpu?.holders ?? {lines: []});
  openTimeline(gpu);
  drawChosenFlame();
}

// Fills a selector, which is hidden where there is nothing to choose.
function offer(id, items, index) {
  const select = emptied(id);
  items.forEach(({name, failed}, i) => {
    add(select, "option", failed ? `${name} (out of memory)` : name).attr("value", i);
  });
  select.property("value", index);
  show(`${id}-choice`, items.length > 1);
}

function drawProcess() {
  const {process} = chosen();
  offer("#gpu", process.gpus, Math.max(process.gpus.findIndex((gpu) => gpu.failed), 0));
  const headline = report.processes.length > 1 ? `${capital(process.headline)}. ` : "";
  d3.select("#summary").text(headline + process.moment);
  drawCards(process);
  drawNotes(process);
  drawGpu();
}

drawVerdict();
offer("#process", report.processes, report.lead);
drawProcess();
d3.select("#process").on("change", drawProcess);
d3.select("#gpu").on("change", drawGpu);
d3.select("#grouping").on("change", drawChosenFlame);
d3.select("#fold").on("change", drawChosenFlame);
