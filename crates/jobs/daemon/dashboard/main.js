// Joins the views to the address. The daemon serves all the scripts as one module, with this one last.

const queueView = new QueueView();
const jobView = new JobView(() => queueView.refresh());

function route() {
  const match = /^#\/jobs\/(\d+)$/.exec(location.hash);
  const id = match && Number(match[1]);
  const wasInQueue = byId("queue").contains(document.activeElement);
  const lastRow = byId("jobs").querySelector("[aria-current]");
  document.body.classList.toggle("has-job", id !== null);
  queueView.select(id);
  jobView.select(id);
  // The focus must not stay on what has just been hidden, which on a narrow screen includes the queue.
  if (id === null) lastRow?.focus();
  else if (!wasInQueue || byId("queue").offsetParent === null) byId("detail").focus();
}

addEventListener("hashchange", route);
route();
queueView.refresh();
