// Cancels a job, once the user has confirmed it.

function consequence({ kind, state, spec }) {
  const stopping = `sent ${spec.signal ?? "SIGTERM"}, and killed if still there after ${duration(spec.grace ?? 10)}`;
  if (kind === "sweep") return `Its queued jobs will not start. Those that run are ${stopping}.`;
  if (state === "queued") return "It will leave the queue, and so will any job that waits for it.";
  return `Its ${kind === "service" ? "replicas" : "tasks"} are ${stopping}.`;
}

function askToCancel(job, onCancelled) {
  const dialog = byId("confirmation");
  render(byId("question"), `Cancel ${job.kind} ${job.id}, ${job.name}?`);
  render(byId("consequence"), consequence(job));
  render(byId("cancel-error"));
  byId("keep").onclick = () => dialog.close();
  byId("confirm").onclick = async () => {
    try {
      await request(`jobs/${job.id}/cancel`, null, "POST");
    } catch (error) {
      return render(byId("cancel-error"), `That failed: ${error.message}.`);
    }
    dialog.close();
    onCancelled();
  };
  dialog.showModal();
}
