(** Theorem 3: when the steps taken under one abstraction are unbiased samples for another. *)

From AbselVerify Require Export Policies Theorem1.

Section OneAbstractionAnEpisode.
Context {X A Y Z : Type} `{Key A} `{Key Y} (M : mdp X A) (view : X -> Y).

Fixpoint coarsened (coarse : Y -> Z) (h : history Y A) : history Z A :=
  match h with
  | Start y => Start (coarse y)
  | Then h a r y => Then (coarsened coarse h) a r (coarse y)
  end.

(** Condition 1, as printed. The agent acts all episode on an abstraction that shows less than
    [view], namely [coarse] of it. Then its samples follow the table of [view]. *)
Theorem theorem_3_subset allowed table (coarse : Y -> Z) (pi : policy Z A) :
  is_table M view view allowed table -> is_policy pi ->
  is_table_under M view (fun h => pi (coarsened coarse h)) allowed table.
Proof.
  intros Ht Hpi h a Hh.
  destruct (Ht h a) as [Hoffer Hlaw]; [eapply chosen_possible; [|exact Hh]; intro; apply Hpi|].
  unfold forecast_under. split; [|intros event]; rewrite policy_cancels by easy; [easy|apply Hlaw].
Qed.
End OneAbstractionAnEpisode.

Section AnyBehaviour.
Context {X A Y : Type} `{Key A} `{Key Y} (M : mdp X A) (view : X -> Y).

(** A behaviour may use every earlier ground state, action and reward, and the current state. That
    covers any switching among candidates. *)
Definition past := list (X * A * Qc).
Definition behaviour := past -> X -> law A.

Fixpoint visits (behave : behaviour) (t : nat) : law (past * X) :=
  match t with
  | O => push (pair []) (start M)
  | S t => bind (visits behave t) (fun v => bind (behave (fst v) (snd v)) (fun a =>
             push (fun o => ((snd v, a, fst o) :: fst v, snd o)) (going_on (move M (snd v) a))))
  end.

(** [used p x] is the chance that, after [p] and in [x], action [a] is taken and its outcome is used
    as a sample. [uses] is the chance of a sample for ([y], [a]) at time [t], and [samples] is the
    law of what it shows, weighted by that chance. *)
Definition uses behave t (used : past -> X -> Qc) y :=
  E (visits behave t) (fun v => ind (view (snd v) =? y) * used (fst v) (snd v)).

Definition samples behave t (used : past -> X -> Qc) y a : law (outcome Y) :=
  bind (visits behave t) (fun v =>
    scale (ind (view (snd v) =? y) * used (fst v) (snd v)) (next_law M view (snd v) a)).

Definition unbiased (table : Y -> A -> law (outcome Y)) behave t used y a :=
  forall event, Pr (samples behave t used y a) event = uses behave t used y * Pr (table y a) event.

Lemma visits_ext behave t : forall f g,
  (forall v, reachable M (snd v) -> f v = g v) -> E (visits behave t) f = E (visits behave t) g.
Proof.
  induction t as [|t IH]; intros f g Hfg; cbn [visits].
  - rewrite !E_push. apply E_possible. intros x Hx. apply Hfg. now constructor.
  - rewrite !E_bind. apply IH. intros v Hv. rewrite !E_bind. apply E_ext. intros a.
    rewrite !E_push. apply E_possible. intros [r x'] Hx'. apply Hfg. eapply follows; eassumption.
Qed.

(** Condition 2 for a bandit, as printed: the chance of exploring with [a] is a constant. *)
Theorem theorem_3_bandit allowed table behave t (chance : Qc) y a :
  bandit M -> is_table M view view allowed table -> 0 < probability M view (Start y) ->
  unbiased table behave t (fun _ _ => chance) y a.
Proof.
  intros Hbandit Ht Hy event. destruct (Ht _ a Hy) as [_ Hlaw]. cbn [now] in Hlaw. rewrite <- Hlaw.
  unfold samples, uses, Pr. rewrite E_bind. setoid_rewrite E_scale. destruct t; cbn [visits].
  - rewrite !E_push. unfold forecast, given. cbn [snd].
    transitivity (chance * joint M view (Start y) (fun x => Pr (next_law M view x a) event)).
    { cbn [joint]. rewrite <- E_times. apply E_ext. intros. unfold Pr. ring. }
    replace (E (start M) (fun x => ind (view x =? y) * chance))
      with (chance * probability M view (Start y)).
    + field. now apply positive_nonzero.
    + rewrite <- joint_const. reflexivity.
  - rewrite !E_bind, !(E_zero (visits behave t)); [ring|..];
      intros v _; rewrite E_bind; apply E_zero; intros a' _; now rewrite Hbandit.
Qed.

Section Repaired.
Context {G : Type} (noise : X -> G) (k : Y -> A -> G -> law (outcome Y)) (q : Y -> law G).
Hypotheses (HA : hypothesis_A M view noise k) (HB : hypothesis_B M view noise nothing q).

Lemma visited_noise behave t y (used : past -> Qc) : exists c, forall f,
  E (visits behave t) (fun v => ind (view (snd v) =? y) * used (fst v) * f (noise (snd v)))
  = E (q y) f * c.
Proof.
  destruct t; eexists; intros f; cbn [visits].
  - rewrite E_push. apply (fresh_at_start M view noise nothing q HB y (fun _ => used [])).
  - rewrite E_bind. etransitivity; [|apply (E_times (visits behave t))].
    apply visits_ext. intros v Hv. rewrite E_bind.
    etransitivity; [|apply (E_times (behave (fst v) (snd v)))]. apply E_ext. intros a.
    rewrite E_push.
    apply (fresh_in_step M view noise nothing q HB (snd v) a y
             (fun r _ => used ((snd v, a, r) :: fst v)) f Hv).
Qed.

(** Under (A) and (B), whatever was done before: the samples are unbiased if the chance of taking
    and using the action depends on the current state only through what is kept. *)
Theorem theorem_3 behave t (used : past -> Y -> Qc) y a :
  mass (q y) = 1 -> unbiased (averaged_table k q) behave t (fun p x => used p (view x)) y a.
Proof.
  intros Hq event. destruct (visited_noise behave t y (fun p => used p y)) as [c Hc].
  replace (uses _ _ _ _) with (mass (q y) * c).
  - transitivity (E (q y) (fun g => Pr (k y a g) event) * c).
    + rewrite <- Hc. unfold samples, Pr. rewrite E_bind. apply visits_ext. intros v Hv.
      rewrite E_scale, (HA _ a Hv). destruct (same_spec (view (snd v)) y) as [->|]; cbn [ind]; ring.
    + unfold averaged_table, averaged, Pr. rewrite E_scale, E_bind, Hq. now field.
  - unfold mass. rewrite <- Hc. apply E_ext. intros v.
    destruct (same_spec (view (snd v)) y) as [->|]; cbn [ind]; ring.
Qed.

(** Condition 1: the candidate that acts now shows less, and was chosen from the past alone. *)
Corollary theorem_3_condition_1 {Z} behave t (coarse : Y -> Z) (act : past -> Z -> law A) y a :
  mass (q y) = 1 ->
  unbiased (averaged_table k q) behave t (fun p x => Pr (act p (coarse (view x))) (same a)) y a.
Proof. apply (theorem_3 behave t (fun p y => Pr (act p (coarse y)) (same a))). Qed.

(** Condition 2: the sample is used when a coin that ignores the current state says to explore. *)
Corollary theorem_3_condition_2 behave t (explores : past -> Qc) y a :
  mass (q y) = 1 -> unbiased (averaged_table k q) behave t (fun p _ => explores p) y a.
Proof. apply (theorem_3 behave t (fun p _ => explores p)). Qed.
End Repaired.
End AnyBehaviour.

(** Eq. 12 and 29 average the rewards of the accepted samples of a bandit, with no importance
    weight. [accepted x] is the chance of accepting in [x], and [reward x] the mean reward then. *)
Definition switch_estimate {X} (first : law X) (accepted reward : X -> Qc) :=
  E first (fun x => accepted x * reward x) / E first accepted.

Theorem switch_update_unbiased {X} (first : law X) (chance : Qc) reward :
  mass first = 1 -> 0 < chance -> switch_estimate first (fun _ => chance) reward = E first reward.
Proof.
  intros Hmass ?%positive_nonzero. unfold switch_estimate. rewrite E_times, E_const, Hmass.
  now field.
Qed.
