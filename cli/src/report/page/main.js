// Puts the page together.

function showTimeline() {
  const charts = [new Curves(), new AddressMap()];
  if (data.activity.length > 0) charts.push(new Activity());
  const draw = () => charts.forEach((chart) => chart.draw());
  watch(["window", "chosen"], draw);
  watch(["cursor"], () => charts.forEach((chart) => chart.drawMarks()));
  new ResizeObserver(draw).observe(byId("map"));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
  watch(["window"], () => {
    const last = Math.min(Math.ceil(view.time.to - 1e-6), data.times.length - 1);
    const [from, to] = [data.times[Math.floor(view.time.from)], data.times[last]];
    const height = roughly(Math.round(view.height.span));
    byId("view").textContent =
      `Showing ${data.clock} ${from} to ${to}, and ${height} of addresses.`;
  });

  byId("zoom-in").onclick = () => zoomBoth(0.5);
  byId("zoom-out").onclick = () => zoomBoth(2);
  byId("reset").onclick = () => spotlight([]);
  byId("search").oninput = ({ target }) => {
    const wanted = target.value.trim().toLowerCase();
    const matches = ({ id, label }) =>
      id.toLowerCase() === wanted || label?.toLowerCase().includes(wanted);
    view.chosen = wanted ? new Set(buffers.filter(matches)) : null;
    changed("chosen");
  };
  showKeys();
}

document.title = `${data.name} · hetmem report`;
byId("name").append(data.name);
byId("about").append(data.about.join(" · "));
byId("notes").append(...data.notes.map((note) => element("li", {}, "Note: ", ...prose(note), ".")));
showVerdict(data.findings);
showFindings(data.findings);
showTraffic();
showMoments();

const isBlank = live.length === 0 && stays.length === 0 && data.failures.length === 0;
byId("timeline").hidden = byId("alive").hidden = isBlank;
if (!isBlank) {
  showTimeline();
  watch(["cursor"], showAlive);
}
