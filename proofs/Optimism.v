(** One model of UCB-MS, and its plan. If the confidence set holds the true MDP, the plan promises
    at least the best gain, and an episode falls short of that promise by less than Γ.

    Nothing here is random. That the set holds the truth, and that [luck] is within its bound, are
    hypotheses: the concentration inequalities behind them are not proved. *)

From Coq Require Export List QArith Qabs Qminmax Lia Lqa.
Export ListNotations.

Fixpoint sum {T} (xs : list T) (f : T -> Q) : Q :=
  match xs with [] => 0 | x :: rest => f x + sum rest f end.

Lemma sum_le {T} (xs : list T) f g : (forall x, In x xs -> f x <= g x) -> sum xs f <= sum xs g.
Proof.
  induction xs as [|x xs IH]; cbn [sum In]; intros Hfg; [lra | apply Qplus_le_compat; auto].
Qed.

Lemma highest_exists {T} (f : T -> Q) xs :
  forall x, exists top, forall y, In y (x :: xs) -> f y <= f top.
Proof.
  induction xs as [|x' xs IH]; intros x; [exists x; intros y [<-|[]]; lra|].
  destruct (IH x') as [top Htop], (Qlt_le_dec (f top) (f x)); [exists x | exists top];
    intros y [<-|Hy%Htop]; lra.
Qed.

Section Model.
Context {X A : Type} (states : list X).

Definition is_distribution (p : X -> Q) := (forall s, 0 <= p s) /\ sum states p == 1.
Definition mean (p u : X -> Q) := sum states (fun s => p s * u s).
Definition distance (p q : X -> Q) := sum states (fun s => Qabs (p s - q s)).

(** The mean reward of each state and action, and the distribution of the next state. *)
Record table := { reward : X -> A -> Q; moves : X -> A -> X -> Q }.

(** Some policy gains [rho] a step: with its bias, it solves the Poisson equation, or does
    better. *)
Definition gains (M : table) (rho : Q) := exists (policy : X -> A) (bias : X -> Q), forall s,
  rho + bias s <= reward M s (policy s) + mean (moves M s (policy s)) bias.

(** Each state can be reached from every other within an expected [time] of at most [D]. *)
Definition diameter_at_most (M : table) (D : Q) := forall target, exists time, forall s,
  0 <= time s <= D /\ (s = target \/ exists a, 1 + mean (moves M s a) time <= time s).

Record confidence := { estimate : table; reward_radius : X -> A -> Q; move_radius : X -> A -> Q }.

Definition plausible (C : confidence) s a r p :=
  0 <= r <= 1 /\ Qabs (r - reward (estimate C) s a) <= reward_radius C s a /\
  is_distribution p /\ distance p (moves (estimate C) s a) <= move_radius C s a.

Definition contains C (M : table) := forall s a, plausible C s a (reward M s a) (moves M s a).

(** [v] is the most that one plausible step makes of [u], and [policy] attains it. *)
Definition is_backup C (u v : X -> Q) (policy : X -> A) :=
  (forall s a r p, plausible C s a r p -> r + mean p u <= v s) /\
  forall s, exists r p, plausible C s (policy s) r p /\ v s <= r + mean p u.

(** Extended value iteration, as the product runs it: from 0, in half steps, less any constant. *)
Inductive iterate C : (X -> Q) -> Prop :=
| from_zero : iterate C (fun _ => 0)
| half_step u v policy c u' : iterate C u -> is_backup C u v policy ->
    (forall s, u' s == (1 # 2) * (u s + v s) - c) -> iterate C u'.

Record plan := { values : X -> Q; action : X -> A; promise : Q; precision : Q }.

Definition is_plan C (P : plan) := iterate C (values P) /\ exists v,
  is_backup C (values P) v (action P) /\
  forall s, promise P <= v s - values P s <= promise P + precision P.

Definition step_error C (D : Q) s a :=
  Qmin 1 (2 * reward_radius C s a) + D * Qmin 1 (move_radius C s a).

(** [errors] are those of the steps so far. The product has sqrt (n log (4 t³ / δ) / 2) for
    [noise]. *)
Definition Gamma (D errors noise : Q) := errors + (D + 1) * noise + D.

(** The martingale of an episode: by how much its rewards and values fell below their means. [steps]
    has the state and the reward of each, the latest first, and [entered] is where that one led. *)
Fixpoint luck (M : table) (P : plan) (entered : X) (steps : list (X * Q)) : Q :=
  match steps with
  | [] => 0
  | (s, paid) :: earlier =>
      reward M s (action P s) - paid + mean (moves M s (action P s)) (values P) - values P entered
      + luck M P s earlier
  end.

Lemma mean_bound p a b d c u w z : is_distribution p ->
  (forall s, 0 <= a * u s + b * w s + d * z s + c) ->
  0 <= a * mean p u + b * mean p w + d * mean p z + c.
Proof.
  intros [Hp Hone] Hall. rewrite <- (Qmult_1_r c), <- Hone. clear Hone. unfold mean.
  induction states as [|s rest IH]; cbn [sum]; [lra|].
  pose proof (Qmult_le_0_compat _ _ (Hp s) (Hall s)). lra.
Qed.

Lemma mean_shift p u w c :
  is_distribution p -> (forall s, u s <= w s + c) -> mean p u <= mean p w + c.
Proof.
  intros Hp Hall. lapply (mean_bound p (-1) 1 0 c u w w Hp); [lra|]. intros s.
  specialize (Hall s). lra.
Qed.

Lemma mean_difference p q centre u low D : is_distribution p -> is_distribution q ->
  (forall s, low <= u s <= low + D) ->
  mean p u - mean q u <= D /\
  mean p u - mean q u <= (1 # 2) * D * (distance p centre + distance q centre).
Proof.
  intros Hp Hq Hu. split.
  - lapply (mean_bound p (-1) 0 0 (low + D) u u u Hp); [|intros s; specialize (Hu s); lra].
    lapply (mean_bound q 1 0 0 (- low) u u u Hq); [lra | intros s; specialize (Hu s); lra].
  - enough (mean p u - mean q u <= (1 # 2) * D * (distance p centre + distance q centre)
              + (low + (1 # 2) * D) * (sum states p - sum states q)) as Hall
      by (rewrite (proj2 Hp), (proj2 Hq) in Hall; lra).
    clear Hp Hq. unfold mean, distance. induction states as [|s rest IH]; cbn [sum]; [lra|].
    assert (Hone : forall d, d * (u s - low - (1 # 2) * D) <= (1 # 2) * D * Qabs d /\
                           - d * (u s - low - (1 # 2) * D) <= (1 # 2) * D * Qabs d).
    { intros d. specialize (Hu s). clear IH. apply Qabs_case; intros; split; nra. }
    destruct (Hone (p s - centre s)), (Hone (q s - centre s)). lra.
Qed.

Lemma backup_at_most_one C u : iterate C u ->
  forall v policy, is_backup C u v policy -> forall s, v s <= u s + 1.
Proof.
  induction 1 as [|u v policy c u' _ IH Hv Hu']; intros v' policy' [_ Hbest] s;
    destruct (Hbest s) as (r & p & Hplausible & Hs); pose proof Hplausible as (Hr & _ & Hp & _).
  - lapply (mean_bound p (-1) 0 0 0 (fun _ => 0) p p Hp); intros; lra.
  - specialize (IH v policy Hv). apply (proj1 Hv) in Hplausible.
    lapply (mean_shift p u' u ((1 # 2) - c) Hp).
    + specialize (Hu' s). specialize (IH s). lra.
    + intros s'. specialize (Hu' s'). specialize (IH s'). lra.
Qed.

Lemma promise_at_most_one C P (s : X) : is_plan C P -> promise P <= 1.
Proof.
  intros (Hu & v & Hv & Hs). pose proof (backup_at_most_one _ _ Hu _ _ Hv s). specialize (Hs s).
  lra.
Qed.

Variables (M : table) (C : confidence) (D : Q).
Hypotheses (Hstates : forall s, In s states) (Hcontains : contains C M).

(** Optimism: no policy gains more than the plan promises, up to its precision. *)
Theorem optimism P rho (s0 : X) : is_plan C P -> gains M rho -> rho <= promise P + precision P.
Proof.
  intros (_ & v & [Hv _] & Hpromise) (policy & bias & Hbias).
  destruct (highest_exists (fun s => bias s - values P s) states s0) as [s Htop].
  pose proof (Hcontains s (policy s)) as Hplausible.
  lapply (mean_shift _ bias (values P) (bias s - values P s) (proj1 (proj2 (proj2 Hplausible)))).
  - apply Hv in Hplausible. specialize (Hbias s). specialize (Hpromise s). lra.
  - intros s'. specialize (Htop s' (or_intror (Hstates s'))). cbn beta in Htop. lra.
Qed.

Hypothesis Hdiameter : diameter_at_most M D.

(** The plan's values span at most the diameter. *)
Theorem span_within_diameter u : iterate C u -> forall target s, u target <= u s + D.
Proof.
  intros Hu target. destruct (Hdiameter target) as [time Htime].
  enough (Hall : forall s, u target <= u s + time s)
    by (intros s; specialize (Hall s); destruct (Htime s); lra).
  induction Hu as [|u v policy c u' Hu IH Hv Hu']; intros s;
    destruct (Htime s) as [Hs [->|[a Ha]]]; try lra.
  pose proof (Hcontains s a) as Hplausible. pose proof Hplausible as (Hr & _ & Hp & _).
  apply (proj1 Hv) in Hplausible. pose proof (backup_at_most_one _ _ Hu _ _ Hv target).
  lapply (mean_bound _ 1 1 0 (- u target) u time u Hp); [|intros s'; specialize (IH s'); lra].
  rewrite !Hu'. specialize (IH s). lra.
Qed.

Lemma promise_nearly_kept P s : is_plan C P ->
  promise P + values P s <= reward M s (action P s) + mean (moves M s (action P s)) (values P)
                            + step_error C D s (action P s).
Proof.
  intros (Hu & v & [_ Hbest] & Hpromise). pose proof (span_within_diameter _ Hu) as Hspan.
  destruct (Hbest s) as (r & p & (Hr & Hnear%Qabs_Qle_condition & Hp & Hclose) & Hv).
  destruct (Hcontains s (action P s)) as (Hr' & Hnear'%Qabs_Qle_condition & Hp' & Hclose').
  destruct (highest_exists (fun s => - values P s) states s) as [low Hlow].
  destruct (mean_difference _ _ (moves (estimate C) s (action P s)) (values P) (values P low) D
    Hp Hp')
    as [Hcrude Hfine].
  { intros s'. specialize (Hlow s' (or_intror (Hstates s'))). specialize (Hspan s' low).
    cbn beta in Hlow. lra. }
  specialize (Hspan s s). specialize (Hpromise s). unfold step_error.
  assert (r - reward M s (action P s) <= Qmin 1 (2 * reward_radius C s (action P s)))
    by (apply Q.min_glb; lra).
  destruct (Q.min_dec 1 (move_radius C s (action P s))) as [-> | ->]; [lra|].
  assert (0 <= D * (2 * move_radius C s (action P s) - distance p (moves (estimate C) s (action
    P s))
    - distance (moves M s (action P s)) (moves (estimate C) s (action P s))))
    by (apply Qmult_le_0_compat; lra).
  lra.
Qed.

(** So an episode on a bisimulation, whose steps follow [M], falls short by less than Γ. *)
Theorem shortfall_below_Gamma P entered steps noise : is_plan C P ->
  luck M P entered steps < (D + 1) * noise ->
  sum steps (fun st => promise P - snd st)
  < Gamma D (sum steps (fun st => step_error C D (fst st) (action P (fst st)))) noise.
Proof.
  intros HP Hluck. unfold Gamma.
  enough (exists s0, sum steps (fun st => promise P - snd st)
    <= sum steps (fun st => step_error C D (fst st) (action P (fst st))) + luck M P entered steps
       + values P entered - values P s0) as [s0 Hsum]
    by (pose proof (span_within_diameter _ (proj1 HP) entered s0); lra).
  clear Hluck. revert entered. induction steps as [|[s paid] earlier IH]; intros entered;
    cbn [sum luck fst snd]; [exists entered; lra|].
  destruct (IH s) as [s0 Hearlier]. exists s0. pose proof (promise_nearly_kept P s HP). lra.
Qed.
End Model.
Arguments table : clear implicits. Arguments confidence : clear implicits.
Arguments plan : clear implicits.
