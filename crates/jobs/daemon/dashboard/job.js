// The selected job, sweep or service.

function webLink([label, address]) {
  if (!/^https?:\/\//i.test(address)) return html("span", {}, `${label}: ${address}`);
  const attributes = { href: address, title: address, target: "_blank", rel: "noopener noreferrer" };
  return html("a", attributes, label === "service" ? address : label);
}

function resources({ cpus, memory, gpus }) {
  return present([
    cpus && (typeof cpus === "number" ? counted(cpus, "core") : `${cpus} cores`),
    memory !== null && size(memory),
    gpus > 0 && counted(gpus, "GPU"),
  ]).join(", ");
}

function facts(job) {
  const { spec } = job;
  const fact = (label, value, kind) =>
    value && html("div", { "data-key": label, class: kind }, html("dt", {}, label), html("dd", {}, value));
  const code = (text) => text && html("code", {}, text);
  const command = (it) => it && code(commandLine(it, job.kind === "sweep" ? {} : { job_id: String(job.id), ...job.parameters }));
  const isModel = spec.command?.[1]?.endsWith("_serving/__main__.py");
  const links = Object.entries(job.links).map(webLink);
  const commit = job.commit && [html("code", { title: job.commit }, job.commit.slice(0, 12)), job.has_diff && " with changes"];
  const hasRunIt = spec.snapshot || (job.attempt > 0 && job.revisions.at(-1)?.attempt === job.attempt);
  return [
    isModel ? fact("Model", code(spec.input_path), "wide") : fact("Command", command(spec.command), "wide"),
    Object.entries(spec.roles).map(([name, role]) => fact(`Role ${name}`, command(role.command), "wide")),
    fact("Cluster", job.on_cluster && [`${spec.engine}, as `, code(job.on_cluster.name)]),
    fact("Folder", code(job.folder)),
    fact(hasRunIt ? "Commit" : "Submitted at commit", commit),
    fact("Image", code(spec.image)),
    fact("Each task", resources(spec)),
    fact("Submitted", date(job.submitted_at)),
    fact("Started", job.started_at && date(job.started_at)),
    fact("Ended", job.ended_at && `${date(job.ended_at)}, with code ${job.exit_code}`),
    fact("Sweep", job.sweep && html("a", { href: jobHash(job.sweep) }, `All jobs of sweep ${job.sweep}`)),
    fact("Links", links.length > 0 && links, "links"),
  ];
}

function heading(job) {
  return [
    html("h2", {}, job.name, " ", html("span", { class: "values" }, sweepValues(job))),
    html("span", {}, `${job.kind} ${job.id}`),
    stateBadge(job.state),
    html("span", {}, timeTaken(job)),
  ];
}

class JobView {
  #id = null;
  #job;
  #attempt = new AttemptView();
  #poll = new Poll(
    (signal) => this.#refresh(signal),
    (error) => this.#job || this.#say(capitalized(error.message), "Choose a job from the queue."),
  );

  constructor(onChange) {
    byId("cancel").addEventListener("click", () =>
      askToCancel(this.#job, () => {
        this.#poll.restart();
        onChange();
      }),
    );
  }

  select(id) {
    [this.#id, this.#job] = [id, null];
    this.#attempt.show(null);
    if (id === null) this.#say("No job is selected", "Choose one to see its log, and its CPU, memory and input wait.");
    else this.#say();
    this.#poll.restart();
  }

  /** In place of a job. */
  #say(title, advice) {
    document.title = "Stoker";
    byId("job").hidden = true;
    render(byId("notice"), title && emptyState(title, advice));
  }

  async #refresh(signal) {
    if (this.#id === null) return Poll.DONE;
    const job = (this.#job = await getJson(`jobs/${this.#id}`, signal));
    document.title = `${job.name} (${job.state}) · Stoker`;
    render(byId("notice"));
    byId("job").hidden = false;
    byId("cancel").hidden = hasEnded(job);
    byId("cause").className = job.state;
    render(byId("heading"), heading(job));
    render(byId("cause"), job.reason);
    render(byId("facts"), facts(job));
    render(byId("members"), job.jobs.length > 0 && jobTable(job.jobs, job.jobs.length));
    this.#attempt.show(job);
    if (hasEnded(job)) return Poll.DONE;
  }
}
