// The queue: what is reserved, the jobs, and the banner that says when they are out of date.

const FILTERS = ["all", "running", "queued", "succeeded", "failed", "cancelled"];

function gauge(label, text, share) {
  const filled = svg("rect", { width: `${Math.min(share || 0, 1) * 100}%`, height: "100%" });
  const bar = share !== undefined && svg("svg", { class: "bar", "aria-hidden": "true" }, filled);
  return html("div", {}, html("dt", {}, label), html("dd", {}, bar, text));
}

function reservations({ cpus, memory, unreserved, gpus }) {
  const usage = (label, { used, total }, write) => gauge(label, `${write(used)} / ${write(total)}`, used / total);
  const shares = Object.values(gpus).reduce((sum, share) => sum + share, 0);
  return [
    usage("Cores reserved", cpus, number),
    usage("Memory reserved", memory, size),
    usage("Jobs without cpus", unreserved, number),
    gauge("GPUs reserved", number(shares, 3)),
  ];
}

function complaint({ status, message }) {
  if (status === 401) return ["The token was refused. ", html("code", {}, "stoker ui"), " prints a link that works."];
  if (status !== 0) return `The daemon can't list the jobs: ${message}. Trying again…`;
  return [
    "The daemon can't be reached, so this may be out of date. Trying again… If it has stopped, ",
    html("code", {}, "stoker daemon start"),
    " starts it.",
  ];
}

class QueueView {
  #filter = "all";
  #selected = null;
  /** The last answers, and the filter that they are for. */
  #known;
  #isPressed = false;
  #poll = new Poll(
    (signal) => this.#refresh(signal),
    (error) => render(byId("banner"), complaint(error)),
  );

  constructor() {
    delegate(byId("filters"), "click", "button", (button) => {
      this.#filter = button.value;
      this.refresh();
    });
    // A row that moved between press and release would lose the click.
    byId("jobs").addEventListener("pointerdown", () => (this.#isPressed = true));
    for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
      addEventListener(type, () => (this.#isPressed = false));
    }
  }

  refresh() {
    this.#poll.restart();
  }

  select(id) {
    this.#selected = id;
    if (this.#known) this.#draw();
  }

  async #refresh(signal) {
    const filter = this.#filter;
    const query = `limit=${MOST_ROWS}${filter === "all" ? "" : `&state=${filter}`}`;
    const paths = ["daemon", `jobs?${query}`, "cores"];
    const [daemon, listing, sharing] = await Promise.all(paths.map((path) => getJson(path, signal)));
    this.#known = { daemon, listing, filter };
    render(byId("banner"), daemon.trouble && `Nothing can be recorded or started: ${daemon.trouble}`);
    render(byId("reserved"), reservations(daemon));
    render(byId("shares"), shares(sharing));
    if (!this.#isPressed) this.#draw();
  }

  #draw() {
    const { daemon, listing, filter } = this.#known;
    const counts = { ...daemon.jobs, all: Object.values(daemon.jobs).reduce((sum, count) => sum + count, 0) };
    const button = (state) =>
      html(
        "button",
        { value: state, "aria-pressed": String(state === filter) },
        `${capitalized(state)} `,
        html("span", {}, number(counts[state])),
      );
    render(byId("filters"), FILTERS.map(button));
    document.body.classList.toggle("no-jobs", counts.all === 0);

    const { jobs, more } = listing;
    if (jobs.length > 0) {
      render(byId("jobs"), jobTable(jobs, more ? counts[filter] : jobs.length, this.#selected));
    } else if (counts.all > 0) {
      render(byId("jobs"), emptyState(`No ${filter} jobs`, "Choose another state above."));
    } else {
      const example = html("code", {}, "stoker submit -- python train.py");
      render(byId("jobs"), emptyState("No jobs yet", "Run ", example, " and it will appear here."));
    }
  }
}
