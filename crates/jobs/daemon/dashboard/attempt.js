// One attempt of a job: its tasks to choose from, their plots, and the chosen one's log.

/** An attempt's tasks and then a service's replicas, each of which has a log and samples. */
function tasksOf(job, attempt) {
  const phaseOf = (duty) => ({ prepare: 0, finish: 2 })[duty] ?? 1;
  const phase = Math.min(...attempt.tasks.filter((it) => !it.outcome).map((it) => phaseOf(it.duty)));
  const tasks = attempt.tasks.map(({ name, duty, gpus, outcome }) => ({
    name,
    role: present([job.kind === "service" && !job.on_cluster && duty === "chief" ? "proxy" : duty, gpus.length > 0 && counted(gpus.length, "GPU")]).join(", "),
    status: outcome?.cause ?? (phaseOf(duty) === phase ? "is running" : "has not started"),
    outcome,
  }));
  const replicas = (attempt.number === job.attempt ? job.replicas : []).map(({ name, revision, state, cause }) => ({
    name,
    role: `revision ${revision}`,
    status: cause ?? state,
    isRetired: state === "ended",
  }));
  return [...tasks, ...replicas.filter((it) => !it.isRetired), ...replicas.filter((it) => it.isRetired).reverse()];
}

/** The one that the job's reason blames, or else the chief. */
function taskOfInterest(job, { tasks }) {
  const blamed = tasks.find(({ name }) => job.reason?.startsWith(`${name} `));
  const preparing = tasks.find(({ duty, outcome }) => duty === "prepare" && outcome?.exit_code !== 0);
  return (blamed ?? preparing ?? tasks.find(({ duty }) => duty === "chief") ?? tasks[0]).name;
}

function taskRow({ name, role, status, outcome }, line, isChosen) {
  const used = outcome && [
    `${duration(outcome.cpu_seconds)} of CPU`,
    outcome.peak_memory > 0 && `, ${size(outcome.peak_memory)} at most`,
  ];
  return html(
    "button",
    { class: "task", "data-key": name, value: name, "aria-pressed": String(isChosen) },
    html("span", { class: line < 0 ? "swatch" : `swatch series-${line}` }),
    html("b", {}, name),
    html("span", {}, role),
    html("span", { title: status }, status),
    html("span", { class: "figure" }, used),
  );
}

class AttemptView {
  #job;
  /** What the user chose. Without a choice, the view moves on as the job does. */
  #choice = {};
  #plots = new Plots();
  #log = new Log();
  /** The job and attempt that the plots are of. */
  #plotted;
  #poll = new Poll(
    (signal) => this.#refresh(signal),
    // The banner tells of a lost connection.
    (error) => error.status > 401 && render(byId("log-note"), error.message),
  );

  constructor() {
    delegate(byId("tasks"), "click", ".task", ({ value }) => this.#choose({ ...this.#choice, task: value }));
    delegate(byId("tasks"), "change", "select", ({ value }) => this.#choose({ attempt: Number(value) }));
  }

  /** Takes the job's latest state, or nothing when the job is left. */
  show(job) {
    const before = this.#job && this.#subject();
    if (job?.id !== this.#job?.id) this.#choice = {};
    this.#job = job?.attempts.length > 0 ? job : null;
    byId("attempt").hidden = !this.#job;
    if (this.#job) this.#draw();
    if (before !== (this.#job && this.#subject())) this.#poll.restart();
  }

  #choose(choice) {
    this.#choice = choice;
    this.#draw();
    this.#poll.restart();
  }

  #view() {
    const job = this.#job;
    const attempt = job.attempts.find(({ number }) => number === this.#choice.attempt) ?? job.attempts.at(-1);
    const tasks = tasksOf(job, attempt);
    const named = (name) => tasks.find((task) => task.name === name);
    const chosen = named(this.#choice.task) ?? named(taskOfInterest(job, attempt));
    const plotted = tasks.slice(0, MOST_LINES);
    if (!plotted.includes(chosen)) plotted[MOST_LINES - 1] = chosen;
    const path = (kind, task) => `jobs/${job.id}/${kind}/${encodeURIComponent(task.name)}?attempt=${attempt.number}`;
    return { job, attempt, tasks, chosen, plotted, path };
  }

  #subject() {
    const { chosen, path } = this.#view();
    return path("logs", chosen);
  }

  #draw() {
    const { job, attempt, tasks, chosen, plotted } = this.#view();
    const option = ({ number, started_at }) =>
      html("option", { value: number }, `Attempt ${number} of ${job.attempts.length}, from ${date(started_at)}`);
    const report = chosen.outcome?.report;
    render(
      byId("tasks"),
      job.attempts.length > 1 && html("select", { "aria-label": "Attempt" }, job.attempts.map(option)),
      html(
        "div",
        { role: "group", "aria-label": "Tasks" },
        tasks.map((task) => taskRow(task, plotted.indexOf(task), task === chosen)),
      ),
      tasks.length > MOST_LINES && html("p", {}, `${MOST_LINES} of ${tasks.length} are plotted. Choose another to see it.`),
      report && html("pre", {}, report),
    );
    const select = byId("tasks").querySelector("select");
    if (select && Number(select.value) !== attempt.number) select.value = attempt.number;
    render(byId("log-title"), `Log of ${chosen.name}`);
    this.#log.open(this.#subject());
    if (this.#plotted !== `${job.id} ${attempt.number}`) this.#plots.show([]);
    this.#plotted = `${job.id} ${attempt.number}`;
  }

  async #refresh(signal) {
    if (!this.#job) return Poll.DONE;
    // Taken first: only what is read after the end is complete.
    const { attempt, chosen, plotted, path } = this.#view();
    const line = async (task) => {
      const samples = await getJson(path("samples", task), signal);
      return { name: task.name, samples: samples.map((it) => ({ ...it, time: it.time - attempt.started_at })) };
    };
    const plot = async () => this.#plots.show(await Promise.all(plotted.map(line)), chosen.name);
    // Both are awaited even if one fails, so that no read of the log overlaps the next round's.
    const results = await Promise.allSettled([this.#log.read(signal), plot()]);
    const failure = results.find(({ status }) => status === "rejected");
    if (failure) throw failure.reason;
    if (results[0].value && attempt.tasks.every(({ outcome }) => outcome)) return Poll.DONE;
  }
}
