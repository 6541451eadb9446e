// A table of jobs, for the queue and for a sweep.

/** For each of running, queued and finished, so that no group crowds out another. */
const MOST_ROWS = 100;

const jobHash = (id) => `#/jobs/${id}`;
const stateBadge = (state) => html("span", { class: `state ${state}` }, state);

function jobRow(job, group, isSelected, isTabStop) {
  const link = { href: jobHash(job.id), "aria-current": isSelected && "true", tabindex: isTabStop ? 0 : -1 };
  const note = job.reason ?? job.command;
  return html(
    "tr",
    { "data-key": `${group} ${job.id}`, "data-job": job.id, class: isSelected && "selected" },
    html("td", { class: "id" }, job.id),
    html(
      "td",
      {},
      html(
        "div",
        { class: "name" },
        html("a", link, job.name),
        " ",
        html("span", { class: "values" }, job.kind === "service" ? "service" : sweepValues(job)),
      ),
      html("div", { class: job.reason ? `note ${job.state}` : "note command", title: note }, note),
    ),
    html("td", {}, stateBadge(job.state)),
    html("td", { class: "figure" }, timeTaken(job)),
  );
}

/** `jobs` has the oldest first. `total` also counts those that the daemon left out. */
function jobTable(jobs, total, selected) {
  const groups = {
    running: jobs.filter((job) => job.state === "running"),
    queued: jobs.filter((job) => job.state === "queued"),
    finished: jobs.filter(hasEnded).reverse(),
  };
  const rows = Object.entries(groups).flatMap(([group, all]) => all.slice(0, MOST_ROWS).map((job) => ({ group, job })));
  // Tab passes the table in one step, and the arrow keys move within it.
  const tabStop = rows.find(({ job }) => job.id === selected) ?? rows[0];
  const columns = Object.entries({ ID: "id", Job: null, State: "state-column", Time: "figure" });
  return [
    total > rows.length &&
      html(
        "p",
        { class: "capped" },
        `Showing ${number(rows.length)} of ${number(total)} jobs: the oldest that run or wait, and the latest that ended.`,
      ),
    html(
      "table",
      { class: "jobs" },
      html("thead", {}, html("tr", {}, columns.map(([label, kind]) => html("th", { class: kind }, label)))),
      html("tbody", {}, rows.map((row) => jobRow(row.job, row.group, row.job.id === selected, row === tabStop))),
    ),
  ];
}

delegate(document, "click", "tr[data-job]", (row, event) => {
  const isSelectingText = !getSelection().isCollapsed && row.contains(getSelection().anchorNode);
  if (event.target.closest("a") || isSelectingText) return;
  row.querySelector("a").focus({ preventScroll: true });
  location.hash = jobHash(row.dataset.job);
});

delegate(document, "keydown", "tr[data-job]", (row, event) => {
  const { firstChild, lastChild } = row.parentNode;
  const target = { ArrowUp: row.previousSibling, ArrowDown: row.nextSibling, Home: firstChild, End: lastChild }[event.key];
  if (!target) return;
  event.preventDefault();
  target.querySelector("a").focus();
});
