"""The rules of the story: one for each kind of state that a database keeps."""

_POLICIES = {
    f"{policy.lower()}{'_reuse' * reuse}": (
        f"EVENT ORDER(A a, B b) WHERE a.v <= b.v PER k WITHIN 8 h POLICY {policy}{' REUSE' * reuse}"
    )
    for policy in ("RECENT", "CHRONICLE", "CONTINUOUS", "CUMULATIVE")
    for reuse in (False, True)
}

FIRST = {
    **_POLICIES,
    "pair": "EVENT ORDER(A a, B b) WHERE a.v < b.v PER k WITHIN 4 h RETURN a.v AS low, b.v AS high TODO act(a.n, b.n)",
    "both": "EVENT (A a) && (C c) PER k WITHIN 6 h POLICY RECENT",
    "either": "EVENT ORDER((A x) || (B x), C c) WHERE x.v = c.v PER k WITHIN 5 h",
    "successive": "EVENT NEXT(A a, A b) PER k RETURN b.v - a.v AS change",
    "two_keys": "EVENT ORDER(B b, C c) PER k, site WITHIN 8 h POLICY CHRONICLE",
    "equal": "EVENT ORDER(A a, C c) WHERE a.k = c.k AND a.v = c.v WITHIN 8 h",
    "equal_recent": "EVENT ORDER(B b, C c) WHERE b.k = c.k WITHIN 8 h POLICY RECENT REUSE",
    # Negation
    "unchecked": "EVENT ORDER(A a, !(B b), C c) PER k WITHIN 6 h TODO page(a.n)",
    "inhibited": "EVENT ORDER(A a, !(B b), C c) WHERE b.v >= c.v PER k WITHIN 5 h",
    "unannounced": "EVENT ORDER(!(B b), C c) PER k WITHIN 3 h",
    "alone": "EVENT (C c) && !(A a) WHERE a.v = c.v PER k WITHIN 3 h",
    "unanswered": "EVENT ORDER(A a, !(B b)) WHERE b.v >= a.v PER k WITHIN 3 h TODO act(a.n)",
    "uninterrupted": "EVENT ORDER(A a, !ORDER(B b, C c), A d) PER k WITHIN 4 h",
    # Repetition
    "burst": "EVENT (C c){3} PER k WITHIN 12 h POLICY CHRONICLE RETURN SUM(c.v) AS total",
    "run_up": "EVENT ORDER((A a){2,4}, B b) PER k WITHIN 6 h RETURN COUNT(a) AS n",
    # Space. A C has a line for its geometry.
    "meeting": "EVENT NEAR(P p, P q, 300 m) WHERE p.k <> q.k WITHIN 90 min",
    "north": "EVENT ORDER(C c, P p) WHERE N(c, p) PER k WITHIN 4 h",
    "speeding": "EVENT INSIDE(P p, ZONE z) WHERE p.v > z.top RETURN z.name AS zone",
    "crossed_then_seen": "EVENT ORDER(INTERSECTS(C c, ZONE z), INSIDE(P p, ZONE z)) PER k WITHIN 4 h",
    # Fences
    "entered": "EVENT ENTER(P p, ZONE z) PER k RETURN z.name AS zone TODO act(z.name)",
    "left": "EVENT EXIT(P p IF p.v < 3, ZONE z, 200 m) PER k",
    "crossed": "EVENT CROSS(P p, ZONE z) PER k",
    "overstay": "EVENT DWELL(P p, ZONE z, 2 h) PER k",
    "overstay_margin": "EVENT DWELL(P p, ZONE z, 200 m, 4 h) PER k",
    "visit": "EVENT ORDER(ENTER(P p, ZONE z, 200 m), EXIT(P q, ZONE z, 200 m)) PER k POLICY RECENT",
    "warm": "EVENT DWELL(P p, p.v > 0, 3 h) PER k",
    "switched": "EVENT ENTER(A a, a.v > 1) || EXIT(A a, a.v > 1) PER k",
    # Daily windows and silence
    "daytime": "EVENT ORDER(A a, B b) WHERE a.v = b.v PER k BETWEEN (6am, 6pm)",
    "daytime_abroad": "EVENT ORDER(C c, !(A a)) WHERE a.v = c.v PER k BETWEEN (9am, 5pm) TIMEZONE 'Europe/Vienna'",
    "dark": "EVENT !(B b) PER k WITHIN 3 h RETURN b.n AS last TODO page(b.n)",
    "no_heartbeat": "EVENT !(HEARTBEAT h) WITHIN 5 h",
    "no_heartbeat_today": "EVENT !(HEARTBEAT h) BETWEEN (8am, 4pm)",
    "no_backup": "EVENT !(BACKUP b) BETWEEN (8am, 4pm)",
    # QUIET
    "calm": "EVENT B b PER k QUIET 6 h",
    "calm_across_keys": "EVENT C c PER k QUIET 6 h BY c.v",
    # Composition
    "hop": "EVENT ORDER(B b, C c) PER k WITHIN 4 h POLICY CHRONICLE HIDDEN",
    "two_hops": "EVENT ORDER(HOP x, HOP y) PER k WITHIN 12 h POLICY RECENT RETURN TIME(y) - START(x) AS seconds",
    "composed": "EVENT ORDER(UNANSWERED u, ENTERED e) PER k WITHIN 6 h",
    # The story changes these.
    "revised": "EVENT ORDER(C c, A a) PER k WITHIN 4 h POLICY CHRONICLE",
    "paused": "EVENT ORDER(C c, B b) PER k WITHIN 10 h POLICY CONTINUOUS",
    "dropped": "EVENT ORDER(B b, !(A a)) PER k WITHIN 2 h",
    "always": "EVENT P p TODO act(p.n)",
    "troubled": "EVENT HEARTBEAT h TODO fail(h.n)",
}

LATER = {
    "revised": "EVENT ORDER(C c, A a) PER k WITHIN 4 h POLICY CHRONICLE RETURN a.v AS v",
    "looking_back": "EVENT ORDER(B b, A a) WHERE a.v = b.v PER k WITHIN 8 h TODO act(a.n)",
    "pending": "EVENT ORDER(B b, B c) WHERE b.v < c.v PER k WITHIN 4 h",
    "newcomer": "EVENT ORDER(A a, B b) WHERE a.v < b.v PER k WITHIN 4 h",
}
