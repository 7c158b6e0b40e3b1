# The first runnable installs the agent on a Debian image. A script runnable makes Batch choose
# Debian, even for a job that has only containers otherwise.
taskGroups:
  - taskSpec:
      environment:
        variables:
          SNUGFIT_WORKLOAD: etl
      volumes:
        - gcs: {remotePath: my-bucket}
          mountPath: /mnt/disks/bucket
      runnables:
        # Without Batch's variables, the agent does not take this for a step of the task.
        - script:
            text: exec env -i PATH="$PATH" sh /mnt/disks/bucket/startup-script.sh
          ignoreExitStatus: true
        - script:
            text: python3 /mnt/disks/bucket/load.py
