// The map's "Routes": every trip of the period as a line. A click opens the trip.
import { download, pageData } from "../api.js";
import { empty } from "../dom.js";
import * as format from "../format.js";
import { RAMP } from "../map.js";
import { link } from "../state.js";

export const routesDownload = (period) => download("track", period, "geojson");

// Resolves to the caption.
export async function drawRoutes(map, period) {
  const { routes, step } = await pageData("routes", period);
  const joined = (values) => routes.flatMap((route) => [...values(route), null]);
  if (routes.length) map.show();
  else map.show(empty("No routes on these days", "Choose other days."));
  const drawn = await map.draw([{
    type: "scattermap", mode: "lines", hoverinfo: "none", line: { color: RAMP[1], width: 3 },
    lat: joined((route) => route.latitude),
    lon: joined((route) => route.longitude),
    customdata: joined((route) => route.latitude.map(() => route.trip_id)),
  }]);
  if (drawn) map.canvas.on("plotly_click", ({ points }) => (location.hash = link(`trip/${points[0].customdata}`)));
  return format.plural(routes.length, "trip") + (step > 1 ? `, one position in ${step}` : "");
}
