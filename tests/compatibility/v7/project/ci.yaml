version: 1
name: pinned-outcomes
trends:
  url: https://jenkins.example.com/job/trends/lastSuccessfulBuild/artifact/trends/index.html
stages:
  test:
    run: "true"
