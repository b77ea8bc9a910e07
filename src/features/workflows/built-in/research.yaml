description: Find the best day hikes near a city
params:
  CITY: { type: string, description: "The city to start from, with its country if the name is ambiguous" }
task: |
  Recommend five day hikes within about two hours of the city in the input CITY, from easy to demanding.

  Search the web if you can, and prefer the pages of parks and trail authorities. If you cannot, work from what you
  know and say so. Never invent a trail, a figure or a link: leave out what you are unsure of.

  Put a Markdown guide in `artifact_body`. For each hike give its length, climb, walking time, how to reach the
  trailhead with and without a car, the best season, any permit or hazard, and your source.
  In your summary, name the one that you would pick first, and why.
routes:
  hikes: {}
output:
  hikes: { type: string_list, description: "One entry a hike: its name, length and difficulty" }
