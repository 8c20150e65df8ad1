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
    "overdue": "EVENT ORDER(A a, !(B b) FOR 3 h) PER k TODO act(a.n)",
    "overdue_by_value": "EVENT ORDER(C c, !(A a) FOR (c.v + 1) * 70 min) PER k",
    "overdue_pair": "EVENT ORDER(A a, B b, !(C c) FOR b.v * 100 min) PER k WITHIN 3 h POLICY CHRONICLE",
    "stayed": "EVENT ORDER(ENTER(P p, ZONE z), !EXIT(P q, ZONE z) FOR 130 min) PER k",
    # Repetition
    "burst": "EVENT (C c){3} PER k WITHIN 12 h POLICY CHRONICLE RETURN SUM(c.v) AS total",
    "run_up": "EVENT ORDER((A a){2,4}, B b) PER k WITHIN 6 h RETURN COUNT(a) AS n",
    "optional": "EVENT ORDER(C c, (B b)*) PER k WITHIN 3 h RETURN COUNT(b) AS n",
    # Earlier events
    "changed": "EVENT (A a) PER k WHERE a.v > PREV(a).v RETURN PREV(a).n AS before",
    "returned": "EVENT (B b) PER k WHERE b.v = PREV(PREV(b)).v",
    "jumped": "EVENT (P p) PER k WHERE FAR(PREV(p), p, 1500 m)",
    "repeated": "EVENT (C c) WHERE c.k = PREV(c).k",
    # Lookups
    "over_limit": "EVENT (B b) PER k WHERE b.v > LOOKUP('craft', b.k).top",
    "strayed": "EVENT ORDER(P p, A a) PER k WHERE FAR(p, LOOKUP('craft', p.k).home, 1500 m) WITHIN 2 h",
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
    "lingered": "EVENT DWELL(P p, ZONE z RADIUS 100 m, z.top * 1 h GAP 3 h) PER k RETURN SINCE(p) AS since",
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
    # Episodes. The first three last long enough to be stored several times on the way.
    "shift": """
        EVENT (A x) || (B x) || (C x) PER k EPISODE UNTIL (STOP s) GAP 12 h REPORT START, END
        RETURN COUNT() AS n, SUM(x.v) AS total, COUNT_DISTINCT(x.v * 10 + MOD(x.n, 3)) AS kinds, FIRST(x.n) AS first
        TODO act(FIRST(x.n)) ON START, act(COUNT()) ON END""",
    "site_open": """
        EVENT (A x) || (B x) PER k EPISODE BY x.site UNTIL (STOP s) GAP 5 h REPORT START, END
        RETURN x.site AS site, COUNT() AS n, COUNT_DISTINCT(x.k) AS keys""",
    "voyage": """
        EVENT (P p) PER k EPISODE UNTIL (STOP s) GAP 10 h
        RETURN ROUND(LENGTH(PATH(p))) AS metres, ROUND(AVG(p.v), 6) AS mean, ROUND(STDDEV(p.v), 6) AS spread
        SHAPE PATH(p)""",
    "stay": """
        EVENT INSIDE(P p, ZONE z) PER k EPISODE UNTIL (P q IF NOT INSIDE(q, z)) GAP 6 h REPORT START, END
        RETURN DURATION() AS seconds SHAPE POINTS(p) TODO act(z.name)""",
    "high": """
        EVENT (A a) PER k WHERE a.v > 0 EPISODE UNTIL (A low IF low.v = 0) FOR 2 h ONCE MAX(a.v) > 1
        REPORT START, END RETURN MIN(a.v) AS least, RISING(a.v) AS rising""",
    "tally": "EVENT (C c) EPISODE EVERY 8 h HAVING COUNT() > 2 RETURN COUNT() AS n, PERIOD() AS period",
    "spell": "EVENT (B b) PER k EPISODE GAP (b.v + 1) * 50 min RETURN COUNT() AS n",
    "moving": "EVENT (P p) PER k WHERE FAR(PREV(p), p, 500 m) EPISODE GAP 200 min RETURN COUNT() AS n",
    "encounter": "EVENT NEAR(P p, P q, 500 m) WHERE p.k <> q.k WITHIN 1 h EPISODE BY p.k, q.k GAP 190 min",
    "trading": "EVENT ORDER(C c, A a) PER k WITHIN 3 h POLICY CHRONICLE EPISODE GAP 310 min RETURN COUNT() AS n",
    "hopping": "EVENT (HOP h) PER k EPISODE GAP 370 min REPORT START, END RETURN COUNT() AS n",
    "busy": "EVENT (C c) PER k EPISODE GAP 130 min HIDDEN",
    "after_busy": "EVENT ORDER(BUSY s, B b) PER k WITHIN 2 h",
    # Composition
    "hop": "EVENT ORDER(B b, C c) PER k WITHIN 4 h POLICY CHRONICLE HIDDEN",
    "two_hops": "EVENT ORDER(HOP x, HOP y) PER k WITHIN 12 h POLICY RECENT RETURN TIME(y) - START(x) AS seconds",
    "composed": "EVENT ORDER(UNANSWERED u, ENTERED e) PER k WITHIN 6 h",
    # The story changes these.
    "revised": "EVENT ORDER(C c, A a) PER k WITHIN 4 h POLICY CHRONICLE",
    "inherited": "EVENT (B b) PER k EPISODE UNTIL (STOP s) GAP 14 h REPORT START, END RETURN COUNT() AS n TODO act()",
    "regrouped": "EVENT (C c) PER k EPISODE GAP 9 h REPORT START, END RETURN COUNT() AS n",
    "paused": "EVENT ORDER(D d, D e) PER k WITHIN 18 h POLICY CONTINUOUS",
    "paused_episode": "EVENT (D d) PER k EPISODE GAP 16 h REPORT START, END RETURN COUNT() AS n",
    "dropped": "EVENT ORDER(B b, !(A a)) PER k WITHIN 2 h",
    "always": "EVENT P p TODO act(p.n)",
    "troubled": "EVENT HEARTBEAT h TODO fail(h.n)",
    # The story has something of each of these set aside.
    "flooded": "EVENT ORDER(FLOOD a, FLOOD b, EBB e) WITHIN 20 h",
    "misread": "EVENT ORDER(GARBLED a, GARBLED b) WHERE a.v <= b.v PER k WITHIN 20 h",
    "misshapen": "EVENT SLIVER s TODO act(s.n)",
}

LATER = {
    "revised": "EVENT ORDER(C c, A a) PER k WITHIN 4 h POLICY CHRONICLE RETURN a.v AS v",
    "inherited": FIRST["inherited"].replace("AS n", "AS n, 2 AS edition"),
    "regrouped": "EVENT (C c) PER k EPISODE BY c.v GAP 9 h REPORT START, END RETURN COUNT() AS n, c.v AS v",
    "looking_back": "EVENT ORDER(B b, A a) WHERE a.v = b.v PER k WITHIN 8 h TODO act(a.n)",
    "pending": "EVENT ORDER(B b, B c) WHERE b.v < c.v PER k WITHIN 4 h",
    "newcomer": "EVENT ORDER(A a, B b) WHERE a.v < b.v PER k WITHIN 4 h",
}
