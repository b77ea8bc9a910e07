description: Check each installed agent CLI, then have it answer in one line
routes: installed
task: |
  This is a health check of your runtime. Use no tools and change nothing.
  Confirm in one line that you are ready, naming the runtime and the version from the preflight above.
  Use that line as your summary.
