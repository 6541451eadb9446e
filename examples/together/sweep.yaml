# Elastic jobs that share one copy of a data set from S3 and one cache, and resume when they are preempted:
#   stoker wait $(stoker submit -f sweep.yaml --input-path s3://BUCKET/images)
#   stoker serve runs/0.03/model.pt2
name: sweep
command: [python, resumable.py, "%input_path%", "runs/%lr%", "%lr%", "12"]
sweep: {lr: [0.0001, 0.03, 0.001]}
max_parallel: 2
cpus: 1..2
retries: 3
