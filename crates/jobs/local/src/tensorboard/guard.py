"""Runs TensorBoard so that it answers only below /SECRET/. Its own --path_prefix would show the secret to others."""

import sys

# The job's folder must not shadow a module.
if "" in sys.path:
    sys.path.remove("")

import hmac
import os
import signal
import time

secret = os.environ.pop("STOKER_SECRET", "") or sys.exit("error: the job has no secret for its TensorBoard")
prefix = "/" + secret + "/"


def guarded(application):
    def answer(request, respond):
        path = request["PATH_INFO"]
        if not hmac.compare_digest((path + "/")[: len(prefix)].encode(), prefix.encode()):
            respond("403 Forbidden", [("Content-Type", "text/plain")])
            return [b"This needs the whole link that `stoker show` prints.\n"]
        if len(path) < len(prefix):
            respond("307 Temporary Redirect", [("Location", prefix)])
            return []
        request.update(SCRIPT_NAME=prefix[:-1], PATH_INFO=path[len(prefix) - 1 :])
        private = ("Referrer-Policy", "same-origin")
        return application(request, lambda status, headers, *more: respond(status, [*headers, private], *more))

    return answer


def main():
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    from tensorboard import main_lib, program

    def server(application, flags):
        return program.WerkzeugServer(guarded(application), flags)

    main_lib.global_init()
    board = program.TensorBoard(server_class=server)
    # The fast loader is a second server, which asks for no secret.
    board.configure(["tensorboard", *sys.argv[1:]], load_fast="false")
    # Unlike its `main`, this leaves no file in the temporary folder.
    board.launch()
    print("TensorBoard is ready; `stoker show` has its link", flush=True)
    while True:
        time.sleep(1)


main()
